#include "client/command.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "client/deadcode/baseline.h"
#include "client/deadcode/review.h"
#include "client/render/coverage/deadcode.h"
#include "common/base/text/quantity.h"

#define UNUSED_PATTERNS_SHOWN 20

static const struct option_spec options[] = {
	{ "min-watched", "TIME", "how long a function must have been watched (default 7d)" },
	{ "include-unseen", NULL, "also list functions with weak evidence, marked as such" },
	{ "one-build", NULL, "leave out what the program's other builds show" },
	{ "ignore", "FILE...", "leave out the names and source paths that fit its globs" },
	{ "baseline", "FILE", "show what has changed since this JSON report" },
	{ "fail-over", "BYTES", "exit with 3 if more is dead, or if there is no evidence" },
	{ "quiet", NULL, "print nothing unless there is news" },
	{ "format", "NAME", "text, json, csv or lcov" },
	{ "output", "FILE", "write the report to this file" },
	{ "limit", "N", "in text, list only the N largest functions" },
	{ NULL },
};

enum {
	FORMAT_CSV = FORMAT_JSON + 1,
	FORMAT_LCOV
};

struct request {
	unsigned format;
	const char *output; /* NULL for stdout */
	uint64_t limit;
	struct review review;
};

static void request_clear(struct request *request)
{
	review_clear(&request->review);
}

static int read_format(const struct invocation *invocation, unsigned *ret, struct error *err)
{
	static const char *const formats[] = { "text", "json", "csv", "lcov" };

	if (command_get_format(invocation, formats, ARRAY_SIZE(formats), ret, err) < 0)
		return err->code;
	if (*ret == FORMAT_LCOV && options_get(&invocation->options, "include-unseen"))
		return error_set(err, -EUSAGE, "lcov cannot mark evidence as weak; leave out --include-unseen");
	return 0;
}

static bool is_output(const struct request *request, const char *path)
{
	struct stat a, b;

	return request->output &&
	       (streq(request->output, path) || (stat(request->output, &a) == 0 && stat(path, &b) == 0 &&
						 a.st_dev == b.st_dev && a.st_ino == b.st_ino));
}

static int read_baseline(struct request *request, const char *path, struct error *err)
{
	if (is_output(request, path) && request->format != FORMAT_JSON)
		return error_set(err, -EUSAGE, "--output would replace the baseline with what is not one; add --json");
	/* The first run of a job that keeps its own baseline. */
	if (is_output(request, path) && access(path, F_OK) < 0 && errno == ENOENT) {
		request->review.baseline = json_array();
		return 0;
	}
	return baseline_read(path, &request->review.baseline, err) < 0 ? error_prefix(err, "--baseline") : 0;
}

static int read_request(const struct invocation *invocation, struct request *request, struct error *err)
{
	const struct options *given = &invocation->options;
	const char *output = options_get(given, "output"), *gate = options_get(given, "fail-over");
	const char *baseline = options_get(given, "baseline");

	request->output = output && !streq(output, "-") ? output : NULL;
	request->review.gated = gate != NULL;
	if (read_format(invocation, &request->format, err) < 0 ||
	    options_get_number(given, "limit", 0, UINT32_MAX, &request->limit, err) < 0)
		return err->code;
	if (options_get(given, "limit") && request->format != FORMAT_TEXT)
		return error_set(err, -EUSAGE, "--limit is for text; the other formats are always whole");
	if (gate && parse_size(gate, &request->review.fail_over_bytes, err) < 0)
		return error_prefix(err, "--fail-over");
	vec_each(option, &given->given)
		if (streq(option->name, "ignore") && ignore_list_read(&request->review.ignore, option->value, err) < 0)
			return error_prefix(err, "--ignore");
	return baseline ? read_baseline(request, baseline, err) : 0;
}

static int ask(const struct invocation *invocation, const struct request *request, json_t **ret, struct error *err)
{
	const char *min_watched = options_get(&invocation->options, "min-watched");
	json_auto_t *params = NULL;
	int64_t ns;

	if (min_watched && parse_duration(min_watched, &ns, err) < 0)
		return error_prefix(err, "--min-watched");
	if (command_selector(invocation, &params, err) < 0)
		return err->code;
	if (min_watched)
		json_put(params, "min_watched", json_text(min_watched));
	json_put(params, "include_unseen", json_boolean(options_get(&invocation->options, "include-unseen")));
	json_put(params, "one_build", json_boolean(options_get(&invocation->options, "one-build")));
	json_put(params, "others", json_boolean(request->review.baseline || request->format == FORMAT_LCOV));
	return command_ask_silently(invocation, "deadcode", params, ret, err);
}

/* Returns how many dead functions the format has no place for. */
static size_t write_report(FILE *out, const struct request *request, json_t *report)
{
	struct terminal terminal = terminal_for(out);
	json_t *binary;
	size_t i;

	switch (request->format) {
	case FORMAT_TEXT:
		deadcode_print(&terminal, report, request->limit);
		break;
	case FORMAT_JSON:
		json_array_foreach(json_object_get(report, "binaries"), i, binary)
			json_object_del(binary, "others");
		command_print_json(out, report);
		break;
	case FORMAT_CSV:
		deadcode_write_csv(out, report);
		break;
	case FORMAT_LCOV:
		return deadcode_write_lcov(out, report);
	}
	return 0;
}

static const char *pattern_hint(const char *pattern)
{
	if (*pattern == '!' || *pattern == '^')
		return "; a glob has no negation or anchors";
	return strpbrk(pattern, ",;| ") && !strpbrk(pattern, "(<") ? "; each pattern needs a line of its own" : "";
}

static void print_unused_patterns(const json_t *unused)
{
	for (size_t i = 0; i < MIN(json_array_size(unused), UNUSED_PATTERNS_SHOWN); i++) {
		const json_t *item = json_array_get(unused, i);

		log_line("warning: %s:%" PRIu64 ": '%s' matches nothing that would be listed%s",
			 json_get_text(item, "file"), json_get_count(item, "line"), json_get_text(item, "pattern"),
			 pattern_hint(json_get_text(item, "pattern")));
	}
	if (json_array_size(unused) > UNUSED_PATTERNS_SHOWN)
		log_line("warning: nor do %s more patterns; --json lists them all",
			 format_count(json_array_size(unused) - UNUSED_PATTERNS_SHOWN).text);
}

static void print_remarks(const struct request *request, const json_t *report, size_t unplaced)
{
	json_t *item, *caveat;
	size_t i, j;

	command_print_warnings(report);
	print_unused_patterns(json_object_get(report, "unused_patterns"));
	if (unplaced)
		log_line("warning: lcov needs source lines, and %s of the dead functions have none; build with -g",
			 format_count(unplaced).text);
	if (request->format == FORMAT_CSV || request->format == FORMAT_LCOV)
		json_array_foreach(json_object_get(report, "binaries"), i, item)
			if (json_array_size(json_object_get(item, "inlining_unknown")))
				log_line("%s: Some functions that were never entered lack debug information. %s",
					 json_get_text(item, "path"), DEADCODE_SUPPLY_SYMBOLS);
	/* These two formats have no room for what the evidence misses. */
	if (request->format == FORMAT_CSV || request->format == FORMAT_LCOV)
		json_array_foreach(json_object_get(report, "binaries"), i, item)
			json_array_foreach(json_object_get(json_object_get(item, "observed"), "caveats"), j, caveat)
				log_line("%s: %s", json_get_text(item, "path"), json_string_value(caveat));
	if (request->output || request->format != FORMAT_TEXT)
		json_array_foreach(json_object_get(report, "news"), i, item)
			log_line("%s", json_string_value(item));
}

static int run_deadcode(const struct invocation *invocation, struct error *err)
{
	CLEANUP(request_clear) struct request request = { .limit = SIZE_MAX };
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *report = NULL;

	if (read_request(invocation, &request, err) < 0 || ask(invocation, &request, &report, err) < 0 ||
	    output_open(&output, request.output, err) < 0)
		return err->code;
	review_report(&request.review, report);

	bool silent = options_get(&invocation->options, "quiet") && !json_array_size(json_object_get(report, "news"));
	size_t unplaced = silent && !request.output ? 0 : write_report(output.file, &request, report);

	if (output_commit(&output, err) < 0)
		return err->code;
	if (!silent)
		print_remarks(&request, report, unplaced);
	if (request.review.gated && !json_get_bool(json_object_get(report, "gate"), "holds"))
		return EXIT_GATE;
	return json_object_get(report, "unmatched") ? EXIT_FAILURE : 0;
}

const struct command command_deadcode = {
	.name = "deadcode",
	.summary = "list the functions that never ran while they were watched",
	.selects = true,
	.options = options,
	.run = run_deadcode,
};
