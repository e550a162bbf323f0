#include "client/command.h"
#include "client/render/function_names.h"

#include "client/page/page.h"
#include "client/render/heat/heatmap.h"
#include "client/render/heat/svg.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

#define MAX_LINE_SIZE 4096
#define BOLT_LINE_SIZE 256

static const struct option_spec options[] = {
	{ "function", "NAME", "zoom in on one function, mangled or demangled" },
	{ "min-address", "X", "leave out what lies below this address" },
	{ "max-address", "X", "leave out what lies above this address" },
	{ "block-size", "A,B...", "bytes in a cell, one map each, like 64,4K,256K" },
	{ "line-size", "N", "cells in a row" },
	{ "stored", NULL, "show what the daemon last computed on its schedule" },
	{ "format", "NAME", "text (default), json, svg, html, or bolt for llvm-bolt-heatmap's files" },
	{ "output", "PATH", "write here; for bolt, the prefix of the files' names" },
	{ NULL },
};

enum {
	FORMAT_SVG = FORMAT_JSON + 1,
	FORMAT_HTML,
	FORMAT_BOLT
};

static int put_address(json_t *params, const char *key, const struct options *given, const char *option,
		       struct error *err)
{
	const char *text = options_get(given, option);
	uint64_t address;

	if (!text)
		return 0;
	if (parse_address(text, &address, err) < 0)
		return error_prefix(err, "--%s", option);
	json_put(params, key, json_address(address));
	return 0;
}

static int put_zoom(const struct options *given, json_t *params, struct error *err)
{
	CLEANUP(freep) char *block_sizes = NULL;

	vec_each(option, &given->given)
		if (streq(option->name, "block-size"))
			text_append(&block_sizes, "%s%s", block_sizes ? "," : "", option->value);
	if (put_address(params, "min_address", given, "min-address", err) < 0 ||
	    put_address(params, "max_address", given, "max-address", err) < 0)
		return err->code;
	if (options_get(given, "function"))
		json_put(params, "function", json_text(options_get(given, "function")));
	if (block_sizes)
		json_put(params, "block_size", json_text(block_sizes));
	if (options_get(given, "stored"))
		json_put(params, "stored", json_true());
	return 0;
}

static int write_bolt(const struct invocation *invocation, json_t *params, uint64_t line_size, struct error *err)
{
	const char *prefix = options_get(&invocation->options, "output");
	json_auto_t *result = NULL;

	if (!prefix || !*prefix || streq(prefix, "-"))
		return error_set(err, -EUSAGE, "--format bolt writes several files; name them with --output PREFIX");
	json_put(params, "single", json_true());
	json_put(params, "packed", json_boolean(!invocation->json));
	if (command_ask(invocation, "heatmap", params, &result, err) < 0)
		return err->code;

	const json_t *binary = json_array_get(json_object_get(result, "binaries"), 0);

	if (heatmap_write_bolt(binary, prefix, line_size ? line_size : BOLT_LINE_SIZE, err) < 0)
		return err->code;
	if (invocation->json)
		command_print_json(stdout, result);

	CLEANUP(freep) char *caveats = heatmap_caveats(result, binary);

	log_line("wrote %s* for %s%s%s", prefix, json_get_text(binary, "path"), *caveats ? ". " : "", caveats);
	return 0;
}

static int write_report(const struct invocation *invocation, json_t *params, uint64_t line_size, struct error *err)
{
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *result = NULL;

	if (output_open(&output, options_get(&invocation->options, "output"), err) < 0)
		return err->code;

	struct terminal terminal = terminal_for(output.file);

	if (!invocation->json)
		heatmap_fit(&terminal, params);
	if (!invocation->json && line_size)
		json_put(params, "line_size", json_count(line_size));
	if (command_ask(invocation, "heatmap", params, &result, err) < 0)
		return err->code;
	if (!invocation->json)
		function_names_shorten(result);
	if (invocation->json)
		command_print_json(output.file, result);
	else
		heatmap_print(&terminal, params, result);
	return output_commit(&output, err);
}

/* A reply that fits a screen has no list of functions. The largest block keeps the one that has it small. */
static int ask_functions(const struct invocation *invocation, json_t *params, json_t **ret, struct error *err)
{
	json_auto_t *coarse = json_copy(params);

	if (json_object_get(params, "function"))
		return 0;
	if (!json_object_get(params, "stored"))
		json_put(coarse, "block_size", json_string("1T"));
	return command_ask_silently(invocation, "heatmap", coarse, ret, err);
}

static int write_svg(const struct invocation *invocation, json_t *params, uint64_t line_size, struct error *err)
{
	CLEANUP(output_clear) struct output output = { 0 };
	json_auto_t *fitted = json_copy(params), *result = NULL, *listing = NULL;

	if (invocation->json)
		return error_set(err, -EUSAGE, "--json and --format svg disagree; give one of them");
	heatmap_svg_fit(fitted, line_size);
	if (output_open(&output, options_get(&invocation->options, "output"), err) < 0 ||
	    command_ask(invocation, "heatmap", fitted, &result, err) < 0 ||
	    ask_functions(invocation, params, &listing, err) < 0)
		return err->code;
	function_names_shorten(result);
	function_names_shorten(listing);
	heatmap_write_svg(output.file, result, listing);
	return output_commit(&output, err);
}

static int run_heatmap(const struct invocation *invocation, struct error *err)
{
	static const char *const formats[] = { "text", "json", "svg", "html", "bolt" };
	struct invocation formatted = *invocation;
	unsigned format = FORMAT_TEXT;
	json_auto_t *params = NULL;
	uint64_t line_size = 0;

	/* Not command_get_format(): beside html and bolt, --json gives the data that they are made from. */
	if (options_get_choice(&invocation->options, "format", formats, ARRAY_SIZE(formats), &format, err) < 0 ||
	    options_get_number(&invocation->options, "line-size", 1, MAX_LINE_SIZE, &line_size, err) < 0 ||
	    command_selector(invocation, &params, err) < 0 || put_zoom(&invocation->options, params, err) < 0)
		return err->code;
	if (format == FORMAT_SVG)
		return write_svg(invocation, params, line_size, err);
	if (format == FORMAT_HTML)
		return page_write_heat(invocation, err);
	if (format == FORMAT_BOLT)
		return write_bolt(invocation, params, line_size, err);
	formatted.json |= format == FORMAT_JSON;
	return write_report(&formatted, params, line_size, err);
}

const struct command command_heatmap = {
	.name = "heatmap",
	.summary = "show where in each binary the code is hot",
	.selects = true,
	.options = options,
	.run = run_heatmap,
};
