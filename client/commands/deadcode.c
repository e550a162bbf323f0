#include "client/command.h"
#include "client/render/function_names.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "client/coverage_request.h"
#include "client/gates.h"
#include "client/patch/patch.h"
#include "client/render/coverage/deadcode.h"
#include "client/render/coverage/why.h"
#include "common/base/text/quantity.h"
#include "common/base/text/user_file.h"

#define UNUSED_PATTERNS_SHOWN 20
#define ITEMS_SHOWN 20

static const struct option_spec options[] = {
	{ "min-watched", "TIME", "how long a function must have been watched (default 7d)" },
	{ "include-unseen", NULL, "also list functions with weak evidence, marked as such" },
	{ "why", "NAME", "show the chain from live code to this function, and its cut" },
	{ "one-build", NULL, "leave out what the program's other builds show" },
	{ "ignore", "FILE...", "leave out the names and source paths that fit its globs" },
	{ "baseline", "FILE", "show what has changed since this JSON report" },
	{ "fail-over", "BYTES", "exit with 3 if more is dead, or if there is no evidence" },
	{ "fail-on-new", NULL, "exit with 3 if anything is new since the baseline" },
	{ "fail-blind", "TIME|N%", "exit with 3 if a program has more blind time" },
	{ "check-diff", "FILE", "say which code that this diff removes has run; exit with 3 if any" },
	{ "quiet", NULL, "print nothing unless there is news" },
	{ "format", "NAME", "text, json, csv, lcov, patch, sarif or gnu (file:line:)" },
	{ "cut", "ID", "make the patch for this cut (default: all that is unreferenced)" },
	{ "output", "FILE", "write the report to this file" },
	{ "limit", "N", "in text, show the N largest of each list (default 20)" },
	{ "all", NULL, "in text, show every list whole" },
	{ "source-root", "DIR", "keep to the code of this checkout, and read source from it" },
	{ "only", "PATH...", "keep to the code in this source file or directory" },
	{ NULL },
};

enum {
	FORMAT_CSV = FORMAT_JSON + 1,
	FORMAT_LCOV,
	FORMAT_PATCH,
};

static const char *const formats[] = { "text", "json", "csv", "lcov", "patch", "gnu", "sarif" };

struct request {
	unsigned format;
	const char *output; /* NULL for stdout */
	json_t *params;
	struct fd_list texts; /* the ignore files, then the baseline */
};

static void request_clear(struct request *request)
{
	json_decref(request->params);
	fd_list_close(&request->texts);
}

static bool is_output(const struct request *request, const char *path)
{
	struct stat a, b;

	return request->output &&
	       (streq(request->output, path) || (stat(request->output, &a) == 0 && stat(path, &b) == 0 &&
						 a.st_dev == b.st_dev && a.st_ino == b.st_ino));
}

static int open_baseline(struct request *request, const char *path, struct error *err)
{
	static const char empty[] = "{\"report\":\"deadcode\",\"binaries\":[]}";

	if (is_output(request, path) && request->format != FORMAT_JSON)
		return error_set(err, -EUSAGE, "--output would replace the baseline with what is not one; add --json");

	int fd = user_file_open(path, MAX_BASELINE_BYTES, err);

	/* The first run of a job that keeps its own baseline. */
	if (fd == -ENOENT && is_output(request, path))
		fd = memory_file(empty, strlen(empty));
	vec_push(&request->texts, fd);
	json_put(request->params, "baseline", json_text(path));
	return fd < 0 ? error_prefix(err, "--baseline") : 0;
}

static int read_request(const struct invocation *invocation, struct request *request, struct error *err)
{
	const struct options *given = &invocation->options;
	const char *output = options_get(given, "output"), *gate = options_get(given, "fail-over");
	const char *baseline = options_get(given, "baseline");
	uint64_t limit = options_get(given, "all") ? COUNT_MAX : ITEMS_SHOWN, gate_bytes;

	request->output = output && !streq(output, "-") ? output : NULL;
	if (command_get_format(invocation, formats, ARRAY_SIZE(formats), &request->format, err) < 0)
		return err->code;
	if (request->format == FORMAT_LCOV && options_get(given, "include-unseen"))
		return error_set(err, -EUSAGE, "lcov cannot mark evidence as weak; leave out --include-unseen");
	if (options_get_number(given, "limit", 0, UINT32_MAX, &limit, err) < 0 ||
	    command_selector(invocation, &request->params, err) < 0)
		return err->code;
	if (options_get(given, "limit") && request->format != FORMAT_TEXT)
		return error_set(err, -EUSAGE, "--limit is for text; the other formats are always whole");
	if (gate && parse_size(gate, &gate_bytes, err) < 0)
		return error_prefix(err, "--fail-over");
	if (gate)
		json_put(request->params, "fail_over", json_count(gate_bytes));
	/* The other formats come as a file, and need only the totals and the news from the reply. */
	json_put(request->params, "limit", json_count(request->format == FORMAT_TEXT ? limit : 0));
	json_put(request->params, "region_limit", json_count(limit));
	json_put(request->params, "once", json_boolean(request->format == FORMAT_TEXT));
	json_put(request->params, "landmarks", json_true());
	if (request->format != FORMAT_TEXT)
		json_put(request->params, "format", json_text(formats[request->format]));
	json_put(request->params, "include_unseen", json_boolean(options_get(given, "include-unseen")));
	json_put(request->params, "one_build", json_boolean(options_get(given, "one-build")));
	if (patch_put_options(given, request->format == FORMAT_PATCH, request->params, err) < 0 ||
	    deadcode_put_options(invocation, request->params, &request->texts, err) < 0)
		return err->code;
	return baseline ? open_baseline(request, baseline, err) : 0;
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

static void print_remarks(const struct request *request, const json_t *report)
{
	uint64_t unplaced = json_get_count(report, "without_lines");

	command_print_warnings(report);
	print_unused_patterns(json_object_get(report, "unused_patterns"));
	if (unplaced)
		log_line("warning: this format needs source lines, and %s of the dead functions have none; `profctl "
			 "symbols` "
			 "says what is missing",
			 format_count(unplaced).text);
	if (request->format > FORMAT_JSON)
		json_each(item, json_object_get(report, "binaries"))
			if (json_get_count(item, "inlining_unknown_omitted"))
				log_line("%s: Some functions that were never entered lack debug information. %s",
					 json_get_text(item, "path"), deadcode_symbols_advice(item));
	/* These formats have no room for what the evidence misses. */
	if (request->format > FORMAT_JSON)
		json_each(item, json_object_get(report, "binaries"))
			json_each(caveat, json_object_get(json_object_get(item, "observed"), "caveats"))
				log_line("%s: %s", json_get_text(item, "path"), json_string_value(caveat));
	if (request->output || request->format != FORMAT_TEXT)
		json_each(item, json_object_get(report, "news"))
			log_line("%s", json_string_value(item));
}

static int explain(const struct invocation *invocation, struct request *request, struct error *err)
{
	static const char *const others[] = { "format",	     "output",	   "baseline",	 "fail-over",
					      "fail-on-new", "fail-blind", "check-diff", "cut",
					      "quiet",	     "limit",	   "all" };
	const char *name = options_get(&invocation->options, "why");
	json_auto_t *report = NULL;
	size_t found = 0;

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (options_get(&invocation->options, others[i]))
			return error_set(err, -EUSAGE, "--why prints no report; leave out --%s", others[i]);
	json_object_del(request->params, "format");
	json_put(request->params, "limit", json_count(0));
	json_put(request->params, "why", json_text(name));
	if (command_ask(invocation, "deadcode", request->params, &report, err) < 0)
		return err->code;
	json_each(binary, json_object_get(report, "binaries"))
		found += json_array_size(json_object_get(binary, "why"));
	if (json_object_get(report, "unmatched"))
		return error_set(err, -ENOENT, "%s", json_get_text(report, "unmatched"));
	if (!found)
		return error_set(err, -ENOENT, "no function is called %s; `profctl coverage` lists the names", name);
	command_print_functions(invocation, why_print, report);
	return 0;
}

/* `file` holds the report in the formats that the worker writes. */
static int write_report(const struct options *given, unsigned format, json_t *report, int file, FILE *out,
			struct error *err)
{
	struct terminal terminal = terminal_for(out);

	if (format == FORMAT_PATCH)
		return patch_write(out, report, given, err);
	if (format != FORMAT_TEXT)
		return report_copy(file, out, err);
	function_names_shorten(report);
	deadcode_print(&terminal, report, options_get(given, "source-root"),
		       options_get(given, "limit") || options_get(given, "all"));
	return 0;
}

static int run_deadcode(const struct invocation *invocation, struct error *err)
{
	CLEANUP(request_clear) struct request request = { 0 };
	CLEANUP(output_clear) struct output output = { 0 };
	struct invocation asking = *invocation;
	json_auto_t *report = NULL;
	CLEANUP(closep) int file = -1;

	asking.texts = &request.texts;
	if (read_request(invocation, &request, err) < 0 ||
	    gates_put_options(&invocation->options, request.params, &request.texts, err) < 0)
		return err->code;
	if (options_get(&invocation->options, "why"))
		return explain(&asking, &request, err);
	if (options_get(&invocation->options, "check-diff"))
		return gates_check_diff(&asking, request.params, request.output, err);
	if (request.format == FORMAT_TEXT || request.format == FORMAT_PATCH)
		command_ask_silently(&asking, "deadcode", request.params, &report, err);
	else
		file = command_ask_for_file(&asking, "deadcode", request.params, "the report", &report, err);
	if (!report || output_open(&output, request.output, err) < 0)
		return err->code;

	bool silent = options_get(&invocation->options, "quiet") && !json_array_size(json_object_get(report, "news"));

	if ((!silent || request.output) &&
	    write_report(&invocation->options, request.format, report, file, output.file, err) < 0)
		return err->code;
	if (output_commit(&output, err) < 0)
		return err->code;
	if (!silent)
		print_remarks(&request, report);
	if (json_is_false(json_object_get(json_object_get(report, "gate"), "holds")))
		return EXIT_GATE;
	return json_object_get(report, "unmatched") ? EXIT_FAILURE : 0;
}

const struct command command_deadcode = {
	.name = "deadcode",
	.summary = "list the functions and lines that never ran while they were watched",
	.selects = true,
	.options = options,
	.run = run_deadcode,
};
