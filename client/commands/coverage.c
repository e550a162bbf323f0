#include "client/command.h"

#include "client/coverage_request.h"
#include "client/render/coverage/coverage.h"

#define TEXT_LIMIT 10
#define TEXT_STATES "never-entered,inlined,unseen,unwatchable"

static const struct option_spec options[] = {
	{ "state", "A,B...", "list only these: executed, never-entered, inlined, unseen, unwatchable" },
	{ "limit", "N", "list the N largest functions of each state (default 10; in JSON, all)" },
	{ "cold-threshold", "N", "also list functions that ran but have at most N samples" },
	{ "summary", NULL, "give the totals and list no functions" },
	{ "blocks", NULL, "list each function's blocks and their states; needs a watch with --lines" },
	{ NULL },
};

static int run_coverage(const struct invocation *invocation, struct error *err)
{
	const struct options *given = &invocation->options;
	CLEANUP(freep) char *states = NULL;
	json_auto_t *params = NULL, *result = NULL;
	uint64_t limit = invocation->json ? 0 : TEXT_LIMIT, threshold = 0;

	if (options_get_list(given, "state", &states, err) < 0 ||
	    options_get_number(given, "limit", 1, COUNT_MAX, &limit, err) < 0 ||
	    options_get_number(given, "cold-threshold", 0, COUNT_MAX, &threshold, err) < 0 ||
	    command_selector(invocation, &params, err) < 0)
		return err->code;
	if (limit)
		json_put(params, "limit", json_count(limit));
	if (states || !invocation->json)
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
	command_print_functions(invocation, coverage_print, result);
	return 0;
}

const struct command command_coverage = {
	.name = "coverage",
	.summary = "show which functions ran, and which were never entered",
	.selects = true,
	.options = options,
	.run = run_coverage,
};
