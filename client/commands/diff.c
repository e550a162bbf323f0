#include "client/command.h"

#include "client/render/diff.h"
#include "client/render/function_names.h"
#include "common/base/text/quantity.h"

#define BASE_PREFIX "base-"

static const struct option_spec options[] = {
	{ "base-since", "TIME", "compare with the period from then (as long as the selected one)" },
	{ "base-until", "TIME", "compare with the period up to then (where --since starts)" },
	{ "base-binary", "NAME", "compare with this build (without --since, the previous one)" },
	{ "base-host", "NAME", "compare with this host" },
	{ "base-pid", "N...", "compare with this process and its descendants" },
	{ "base-unit", "NAME", "compare with this unit's processes" },
	{ "base-cgroup", "PATH...", "compare with this cgroup's processes" },
	{ "base-comm", "NAME", "compare with the processes of this name" },
	{ "base-container", "NAME", "compare with the containers of this name" },
	{ "base-image", "NAME", "compare with the containers of this image" },
	{ "base-pod", "NAME", "compare with this pod" },
	{ "base-namespace", "NAME", "compare with this namespace's pods" },
	{ "binary-only", NULL, "compare the code of --binary alone, not its whole processes" },
	{ "per", "second|run", "compare cores, or the CPU time of each run of a job" },
	{ "fail-over", "N%", "exit with 3 if CPU grew by more than this, and beyond noise" },
	{ "limit", "N", "how many functions to list (default 20)" },
	{ "format", "NAME", "text (default), json, or svg for a flame graph of the change" },
	{ "output", "FILE", "write the report to this file" },
	{ NULL },
};

/* The --base options are a selector of their own. */
static int make_base(const struct invocation *invocation, json_t **ret, struct error *err)
{
	CLEANUP(options_clear) struct options renamed = { 0 };
	struct error cause;

	vec_each(given, &invocation->options.given)
		if (starts_with(given->name, BASE_PREFIX))
			vec_push(&renamed.given, { given->name + strlen(BASE_PREFIX), given->value });
	if (command_selector(&(struct invocation){ .options = renamed }, ret, &cause) == 0)
		return 0;
	return error_set(err, cause.code, "--" BASE_PREFIX "%s", cause.message + strspn(cause.message, "-"));
}

static int put_options(const struct options *given, json_t *params, struct error *err)
{
	static const char *const measures[] = { "second", "run" };
	const char *gate = options_get(given, "fail-over");
	unsigned per = 0;
	uint64_t ppm;

	if (options_get_choice(given, "per", measures, ARRAY_SIZE(measures), &per, err) < 0)
		return err->code;
	if (gate && parse_percent(gate, &ppm, err) < 0)
		return error_prefix(err, "--fail-over");
	if (gate)
		json_put(params, "fail_over", json_real((double)ppm / 1e4));
	if (options_get(given, "per"))
		json_put(params, "per", json_text(measures[per]));
	if (options_get(given, "binary-only"))
		json_put(params, "binary_only", json_true());
	return 0;
}

static int report_gate(const json_t *result)
{
	const json_t *gate = json_object_get(result, "gate");
	const char *outcome = json_get_text(gate, "outcome");
	const bool failed = streq(outcome, "failed");

	if (failed || streq(outcome, "within-noise"))
		log_line("CPU grew by %.1f%%, which is over the %g%% of --fail-over%s",
			 json_get_real(json_object_get(result, "total"), "gain"), json_get_real(gate, "fail_over"),
			 failed ? "" : " but within noise; longer periods or more runs can tell");
	return failed ? EXIT_GATE : 0;
}

static int run_diff(const struct invocation *invocation, struct error *err)
{
	static const char *const formats[] = { "text", "json", "svg" };
	json_auto_t *base = NULL, *params = NULL, *result = NULL;
	CLEANUP(output_clear) struct output output = { 0 };
	unsigned format;

	/* The base reads the clock first, so that `--base-until 1h` does not pass `--since 1h`. */
	if (make_base(invocation, &base, err) < 0 || command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0 ||
	    put_options(&invocation->options, params, err) < 0 ||
	    command_get_format(invocation, formats, ARRAY_SIZE(formats), &format, err) < 0 ||
	    output_open(&output, options_get(&invocation->options, "output"), err) < 0)
		return err->code;
	json_object_set(params, "base", base);
	if (format > FORMAT_JSON)
		json_put(params, "tree", json_true());
	if (command_ask(invocation, "diff", params, &result, err) < 0)
		return err->code;

	const struct terminal terminal = terminal_for(output.file);

	if (format == FORMAT_JSON) {
		command_print_json(output.file, result);
	} else {
		function_names_shorten(result);
		(format == FORMAT_TEXT ? diff_print : diff_print_flame)(&terminal, result);
	}
	return output_commit(&output, err) < 0 ? err->code : report_gate(result);
}

const struct command command_diff = {
	.name = "diff",
	.summary = "compare two periods, builds or hosts",
	.selects = true,
	.options = options,
	.run = run_diff,
};
