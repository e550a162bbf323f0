#include "client/gates.h"

#include "client/coverage_request.h"
#include "client/input_file.h"
#include "common/base/text/quantity.h"
#include "common/base/text/user_file.h"

static int open_diff(const struct options *given, const char *name, json_t *params, struct fd_list *texts,
		     struct error *err)
{
	static const char *const others[] = { "baseline", "fail-over", "fail-on-new", "fail-blind", "include-unseen",
					      "limit",	  "why",       "cut",	      "only" };
	json_auto_t *want = json_pack("{sb}", "no_directory", true), *ignored = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (options_get(given, others[i]))
			return error_set(err, -EUSAGE, "--check-diff judges the diff alone; leave out --%s", others[i]);
	if (!strcasecmp(options_get(given, "format") ?: "", "patch"))
		return error_set(err, -EUSAGE, "--check-diff writes text, json, gnu or sarif");
	/* The checkout may already lack the very files that are to be judged. */
	json_object_del(params, "source_root");
	vec_push(texts, streq(name, "-") ? input_file_open(name, want, ignored, err)
					 : user_file_open(name, MAX_DIFF_BYTES, err));
	json_put(params, "check_diff", json_text(streq(name, "-") ? "standard input" : name));
	if (*vec_last(texts) < 0)
		return error_prefix(err, "--check-diff");
	/* The copy of a pipe stands at its end, and would read as a diff that removes nothing. */
	return lseek(*vec_last(texts), 0, SEEK_SET) < 0 ? error_set(err, -errno, "cannot read %s: %m", name) : 0;
}

int gates_put_options(const struct options *given, json_t *params, struct fd_list *texts, struct error *err)
{
	const char *blind = options_get(given, "fail-blind"), *diff = options_get(given, "check-diff");

	if (diff)
		return open_diff(given, diff, params, texts, err);
	if (options_get(given, "fail-on-new"))
		json_put(params, "fail_on_new", json_true());
	if (blind)
		json_put(params, "fail_blind", json_text(blind));
	return 0;
}

PRINTF(2, 3) static void remark(FILE *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	CLEANUP(freep) char *line = xvasprintf(format, arguments);
	va_end(arguments);
	if (text)
		fprintf(text, "%s\n", line);
	else
		log_line("%s", line);
}

/* `text` is NULL if the report's format has no room for them. */
static void print_remarks(FILE *text, const json_t *result)
{
	const json_t *lines = json_object_get(result, "lines");

	remark(text, "Removed lines of code: %s ran, %s without evidence, %s never ran.",
	       format_count(json_get_count(lines, "ran")).text, format_count(json_get_count(lines, "no-evidence")).text,
	       format_count(json_get_count(lines, "never-ran")).text);
	json_each(item, json_object_get(result, "trust"))
		remark(text, "%s", json_string_value(item));
	json_each(item, json_object_get(result, "problems"))
		remark(NULL, "%s", json_string_value(item));
}

int gates_check_diff(const struct invocation *asking, json_t *params, const char *output, struct error *err)
{
	const bool is_text = !json_object_get(params, "format");
	CLEANUP(output_clear) struct output out = { 0 };
	json_auto_t *result = NULL;

	if (is_text)
		json_put(params, "format", json_text("gnu"));

	CLEANUP(closep) int file = command_ask_for_file(asking, "deadcode", params, "the report", &result, err);

	if (file < 0 || output_open(&out, output, err) < 0 || report_copy(file, out.file, err) < 0)
		return err->code;

	const json_t *lines = json_object_get(result, "lines");
	const int status = json_get_count(lines, "ran")				  ? EXIT_GATE
			   : json_array_size(json_object_get(result, "problems")) ? EXIT_FAILURE
										  : 0;

	command_print_warnings(result);
	if (status || json_get_count(lines, "no-evidence") || !options_get(&asking->options, "quiet"))
		print_remarks(is_text ? out.file : NULL, result);
	return output_commit(&out, err) < 0 ? err->code : status;
}
