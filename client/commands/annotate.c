#include "client/command.h"
#include "client/render/function_names.h"

#include "client/render/annotate/annotate.h"
#include "client/render/annotate/excerpt.h"
#include "common/base/io.h"

static const struct option_spec options[] = {
	{ "function", "NAME", "mangled, demangled or an address like 0x1a40 (default: the hottest)" },
	{ "all", NULL, "show every block, and not only the hot ones of a long function" },
	{ "source-root", "DIR", "where the source is, if not where it was compiled" },
	{ "drift", NULL, "rank hot branches by how wrong the compiler was about them" },
	{ "limit", "N", "with --drift: how many branches to list for each binary (default 20)" },
	{ "min-count", "N", "with --drift: observations that a branch needs (default 100)" },
	{ "format", "NAME", "text (default), json, or dot for a function's graph in Graphviz" },
	{ "output", "FILE", "write the report to this file" },
	{ NULL },
};

enum {
	FORMAT_DOT = FORMAT_JSON + 1
};

static int run_annotate(const struct invocation *invocation, struct error *err)
{
	static const char *const formats[] = { "text", "json", "dot" };
	const struct options *given = &invocation->options;
	bool drift = options_get(given, "drift");
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *params = NULL, *result = NULL;
	unsigned format;

	if (command_get_format(invocation, formats, ARRAY_SIZE(formats), &format, err) < 0)
		return err->code;
	if (format == FORMAT_DOT && drift)
		return error_set(err, -EUSAGE, "--format dot draws one function's graph; leave out --drift");
	if (command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0 ||
	    command_put_number(invocation, "min-count", COUNT_MAX, params, err) < 0)
		return err->code;
	if (!drift && (options_get(given, "limit") || options_get(given, "min-count")))
		return error_set(err, -EUSAGE, "--%s applies only with --drift",
				 options_get(given, "limit") ? "limit" : "min-count");
	if (options_get(given, "function"))
		json_put(params, "function", json_text(options_get(given, "function")));
	json_put(params, "drift", json_boolean(drift));
	if (output_open(&output, options_get(given, "output"), err) < 0 ||
	    command_ask(invocation, "annotate", params, &result, err) < 0)
		return err->code;

	struct terminal terminal = terminal_for(output.file);

	if (format == FORMAT_TEXT)
		function_names_shorten(result);
	if (format == FORMAT_TEXT && !drift) {
		annotate_add_source(result, options_get(given, "source-root"));
		if (!options_get(given, "all"))
			annotate_hide_cold(result);
	}
	if (format == FORMAT_JSON)
		command_print_json(output.file, result);
	else if (format == FORMAT_DOT)
		annotate_print_dot(output.file, result);
	else if (drift)
		annotate_print_drift(&terminal, result);
	else
		annotate_print(&terminal, result);
	return output_commit(&output, err);
}

const struct command command_annotate = {
	.name = "annotate",
	.summary = "show a function's blocks with their counts, or where PGO has gone stale",
	.selects = true,
	.options = options,
	.run = run_annotate,
};
