#include "client/command.h"

#include "client/coverage_request.h"
#include "client/render/coverage/coverage.h"
#include "client/render/coverage/source.h"
#include "common/base/text/text.h"

#define TEXT_LIMIT 10
#define TEXT_STATES "never-entered,inlined,unseen,unwatchable"

static const struct option_spec options[] = {
	{ "state", "A,B...", "list only these: executed, never-entered, inlined, unseen, unwatchable" },
	{ "limit", "N", "list the N largest functions of each state (default 10; in JSON, all)" },
	{ "cold-threshold", "N", "also list functions that ran but have at most N samples" },
	{ "summary", NULL, "give the totals and list no functions" },
	{ "blocks", NULL, "list each function's blocks and their states; needs a watch with --lines" },
	{ "source", "FILE", "print this source file with a mark on each line; needs --lines too" },
	{ NULL },
};

/* A file that is at hand goes by its whole path, which tells it from its namesakes. */
static int put_source(const struct options *given, json_t *params, struct error *err)
{
	const char *name = options_get(given, "source");

	if (!name)
		return 0;
	if (!*name)
		return error_set(err, -EUSAGE, "--source needs the name of a source file");
	for (const struct option_spec *other = options; other->name; other++)
		if (!streq(other->name, "source") && options_get(given, other->name))
			return error_set(err, -EUSAGE, "--source lists no functions; leave out --%s", other->name);

	CLEANUP(freep) char *here = *name != '/' && access(name, F_OK) == 0 ? getcwd(NULL, 0) : NULL;
	CLEANUP(freep) char *path = xasprintf("%s%s%s", here ?: "", here ? "/" : "", name);

	json_put(params, "source", json_text(text_normalise_path(path)));
	return 0;
}

static int print_sources(const char *name, const json_t *result, struct error *err)
{
	const struct terminal terminal = terminal_for(stdout);

	json_each_at(i, binary, json_object_get(result, "binaries")) {
		CLEANUP(source_file_clear) struct source_file file = { 0 };
		const json_t *source = json_object_get(binary, "source");
		const char *recorded = json_get_text(source, "file");
		const json_t *landmarks = json_object_get(json_object_get(binary, "landmarks"), recorded);
		const int r = access(name, F_OK) == 0 ? source_file_read(&file, name, landmarks, err)
						      : source_file_find(&file, recorded, NULL, landmarks, err);

		if (r == -ENOENT)
			return error_set(err, r, "%s is not at hand; give --source its path in a checkout", recorded);
		if (r < 0)
			return error_prefix(err, "%s", json_get_text(binary, "path"));
		fputs(i ? "\n" : "", stdout);
		coverage_print_heading(&terminal, binary);
		source_print_marked(&terminal, source, &file);
	}
	return 0;
}

static int run_coverage(const struct invocation *invocation, struct error *err)
{
	const struct options *given = &invocation->options;
	CLEANUP(freep) char *states = NULL;
	json_auto_t *params = NULL, *result = NULL;
	uint64_t limit = invocation->json ? 0 : TEXT_LIMIT, threshold = 0;

	if (options_get_list(given, "state", &states, err) < 0 ||
	    options_get_number(given, "limit", 1, COUNT_MAX, &limit, err) < 0 ||
	    options_get_number(given, "cold-threshold", 0, COUNT_MAX, &threshold, err) < 0 ||
	    command_selector(invocation, &params, err) < 0 || put_source(given, params, err) < 0)
		return err->code;
	if (limit)
		json_put(params, "limit", json_count(limit));
	if (states || (!invocation->json && !options_get(given, "blocks")))
		json_put(params, "state", json_text(states ?: TEXT_STATES));
	if (options_get(given, "cold-threshold"))
		json_put(params, "cold_threshold", json_count(threshold));
	if (options_get(given, "summary"))
		json_put(params, "summary", json_true());
	if (options_get(given, "blocks"))
		json_put(params, "blocks", json_true());
	if (invocation->json) {
		json_put(params, "format", json_string("json"));

		CLEANUP(closep)
		int fd = command_ask_for_file(invocation, "coverage", params, "the report", &result, err);
		command_print_warnings(result);
		return fd < 0 ? fd : report_copy(fd, stdout, err);
	}
	if (command_ask(invocation, "coverage", params, &result, err) < 0)
		return err->code;
	if (options_get(given, "source"))
		return print_sources(options_get(given, "source"), result, err);
	command_print_functions(invocation, coverage_print, result);
	return 0;
}

const struct command command_coverage = {
	.name = "coverage",
	.summary = "show which functions and lines ran, and which never did",
	.selects = true,
	.options = options,
	.run = run_coverage,
};
