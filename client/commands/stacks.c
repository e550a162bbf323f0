#include "client/render/stacks/stacks.h"

#include "client/command.h"
#include "client/render/function_names.h"
#include "client/render/stacks/flame.h"
#include "common/base/io.h"

#define MAX_FOLDED_BYTES (4 * GIB)
#define TEXT_PATHS 10
#define TEXT_MIN_PPM 10000
#define SVG_MIN_PPM 400 /* half a pixel */

static const struct option_spec options[] = {
	{ "function", "NAME", "show this function's callers and callees" },
	{ "thread", "NAME", "only the threads with this name" },
	{ "no-inlined", NULL, "leave inlined functions out, and read no debug information" },
	{ "limit", "N", "how many paths to show (10 as text, else all)" },
	{ "format", "NAME", "text (default), json, folded, or svg for a flame graph" },
	{ "output", "FILE", "write the report to this file" },
	{ NULL },
};

enum {
	FORMAT_FOLDED = FORMAT_JSON + 1,
	FORMAT_SVG
};

static int write_folded(const struct invocation *invocation, json_t *params, FILE *out, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes data = { 0 };
	json_auto_t *result = NULL;

	if (json_object_get(params, "limit"))
		return error_set(err, -EUSAGE, "--format folded writes every stack; leave out --limit");
	json_put(params, "folded", json_true());

	CLEANUP(closep) int fd = command_ask_for_file(invocation, "stacks", params, "the stacks", &result, err);
	if (fd < 0)
		return fd;
	command_print_warnings(result);

	const int r = pread_file(fd, MAX_FOLDED_BYTES, &data);
	if (r < 0)
		return error_set(err, r, "cannot take over the stacks: %m");
	terminal_write_data(out, (const char *)data.items, data.count);
	return 0;
}

static int write_report(const struct invocation *invocation, json_t *params, unsigned format, FILE *out,
			struct error *err)
{
	const struct terminal terminal = terminal_for(out);
	json_auto_t *result = NULL;

	if (format == FORMAT_SVG)
		json_put(params, "min_ppm", json_count(SVG_MIN_PPM));
	if (format == FORMAT_TEXT && !json_object_get(params, "limit")) {
		json_put(params, "limit", json_count(TEXT_PATHS));
		json_put(params, "min_ppm", json_count(TEXT_MIN_PPM));
	}
	if (command_ask(invocation, "stacks", params, &result, err) < 0)
		return err->code;
	if (format == FORMAT_JSON) {
		command_print_json(out, result);
		return 0;
	}

	CLEANUP(freep) char *completeness = stacks_completeness(result);

	function_names_shorten(result);
	if (format == FORMAT_SVG)
		flame_print(out, "Flame graph: click a frame to zoom, and the background to go back", completeness,
			    json_object_get(result, "tree"), flame_paint_by_kind);
	else
		stacks_print(&terminal, result);
	return 0;
}

static int run_stacks(const struct invocation *invocation, struct error *err)
{
	static const char *const formats[] = { "text", "json", "folded", "svg" };
	const struct options *given = &invocation->options;
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *params = NULL;
	unsigned format;

	if (command_get_format(invocation, formats, ARRAY_SIZE(formats), &format, err) < 0 ||
	    command_selector(invocation, &params, err) < 0 ||
	    command_put_number(invocation, "limit", MAX_RANKED, params, err) < 0 ||
	    output_open(&output, options_get(given, "output"), err) < 0)
		return err->code;
	if (options_get(given, "function"))
		json_put(params, "function", json_text(options_get(given, "function")));
	if (options_get(given, "thread"))
		json_put(params, "thread", json_text(options_get(given, "thread")));
	json_put(params, "inlined", json_boolean(!options_get(given, "no-inlined")));
	if ((format == FORMAT_FOLDED ? write_folded(invocation, params, output.file, err)
				     : write_report(invocation, params, format, output.file, err)) < 0)
		return err->code;
	return output_commit(&output, err);
}

const struct command command_stacks = {
	.name = "stacks",
	.summary = "show the hot call paths, a function's callers and callees, or a flame graph",
	.selects = true,
	.options = options,
	.run = run_stacks,
};
