#include "client/render/heat/heatmap.h"

#include "client/render/build_names.h"
#include "client/render/function_names.h"
#include "client/render/labels.h"
#include "common/base/text/text.h"

#define BOLD "\033[1m"
#define PLAIN "\033[0m"
#define MIN_NAME_COLUMNS 12
#define LISTED_SECTIONS 3
#define MIN_LISTED_HOTNESS 1
/* The basis, `Not drawn`, the legend, the hint and the shell's prompt. */
#define FRAME_LINES 6
/* The working set and the sections, below a map that is alone. */
#define FIGURE_LINES 6
/* On a narrower screen the text around the maps wraps. */
#define FRAME_COLUMNS 80
#define WRAPPED_LINES 4

/* By level. Each glyph has more ink than the one before, so colour only repeats what the shape says. */
static const struct {
	char glyph;
	const char *colour;
} levels[] = {
	{ '.', "\033[0;2m" },  { ':', "\033[0;34m" }, { '+', "\033[0;36m" }, { 'o', "\033[0;32m" },
	{ 'O', "\033[0;33m" }, { '#', "\033[0;31m" }, { '@', "\033[1;31m" }, { CELL_NEVER_RAN, "\033[0;35m" },
};

static struct label format_percent(double share)
{
	struct label label = { "<0.1%" };

	if (share >= 0.05)
		snprintf(label.text, sizeof(label.text), "%.1f%%", MIN(share, 100));
	return label;
}

static struct label format_share(const json_t *object, const char *key)
{
	return format_percent(json_get_real(object, key));
}

static const char *plural(const json_t *object, const char *key)
{
	return json_get_count(object, key) == 1 ? "" : "s";
}

static bool has_function(const json_t *result)
{
	return json_object_get(result, "function");
}

char *heatmap_caveats(const json_t *result, const json_t *binary)
{
	bool branches = streq(json_get_text(binary, "source"), "branches");
	const json_t *basis = json_object_get(binary, "basis");
	char *text = xstrdup("");

	if (json_object_get(binary, "computed"))
		text_append(&text, "Computed %s from %s since %s. ", json_get_text(binary, "computed"),
			    json_get_text(basis, "event"), json_get_text(basis, "since"));
	if (branches)
		text_append(&text, "Heat is from branch records. ");
	if (streq(json_get_text(binary, "addresses"), "file-offsets"))
		text_append(&text, "Its file was never seen: these are file offsets. ");
	if (json_get_count(binary, "left_out") && !has_function(result))
		text_append(&text, "Left out by address: %s %s%s, %s of this binary. ",
			    count_label(binary, "left_out").text, branches ? "count" : "sample",
			    plural(binary, "left_out"), format_share(binary, "left_out_percent").text);
	if (json_get_count(binary, "invalid_ranges"))
		text_append(&text, "Reversed or overlong ranges skipped: %s. ",
			    count_label(binary, "invalid_ranges").text);
	if (*text)
		text[strlen(text) - 1] = '\0';
	return text;
}

bool heatmap_has_never_ran(const json_t *result)
{
	json_each(binary, json_object_get(result, "binaries"))
		json_each(view, json_object_get(binary, "views"))
			json_each(row, json_object_get(view, "rows"))
				if (strchr(json_get_text(row, "cells"), CELL_NEVER_RAN))
					return true;
	return false;
}

static void print_cells(const struct terminal *terminal, const char *cells)
{
	size_t shown = SIZE_MAX;

	for (; *cells; cells++) {
		size_t level = *cells == CELL_NEVER_RAN ? ARRAY_SIZE(levels) - 1 : (size_t)(*cells - '0');

		if (level >= ARRAY_SIZE(levels)) {
			fputc(' ', terminal->out);
			continue;
		}
		if (terminal->colour && level != shown)
			fputs(levels[level].colour, terminal->out);
		shown = level;
		fputc(levels[level].glyph, terminal->out);
	}
	if (terminal->colour)
		fputs(PLAIN, terminal->out);
}

/* Each follows its own share. The first name is cut to fit; a later one is shown only if a useful part of it fits. */
static void print_names(FILE *out, const json_t *functions, size_t room)
{
	json_each_at(i, function, functions) {
		const char *name = json_get_text(function, "name");
		CLEANUP(freep)
		char *separator = i ? xasprintf(", %s ", format_share(function, "share").text) : xstrdup(" ");

		if (i && room < strlen(separator) + MIN(terminal_width(name), 2 * (size_t)MIN_NAME_COLUMNS))
			break;
		fputs(separator, out);
		room -= strlen(separator);

		CLEANUP(freep) char *fitted = function_name_fit(name, room);

		fputs(fitted, out);
		room -= terminal_width(fitted);
	}
}

const json_t *heatmap_row_label(const json_t *row)
{
	const json_t *hottest = json_array_get(json_object_get(row, "functions"), 0);

	/* A stored map has only the share of a whole function, which may fill many rows. */
	const bool is_part =
		json_object_get(hottest, "share") && json_get_real(hottest, "share") < json_get_real(row, "share");

	return is_part ? hottest : row;
}

static void print_view(const struct terminal *terminal, const json_t *view)
{
	const json_t *rows = json_object_get(view, "rows");
	size_t address_width = strlen(json_get_text(json_array_get(rows, json_array_size(rows) - 1), "address"));
	uint64_t line_size = json_get_count(view, "line_size"), expected = 0;
	size_t taken = address_width + 1 + line_size + strlen(" 100.0%");

	json_each_at(i, row, rows) {
		uint64_t address = json_get_address(row, "address");

		fprintf(terminal->out, "%*s%c", (int)address_width, json_get_text(row, "address"),
			i && address != expected ? '~' : ' ');
		expected = address + line_size * json_get_count(view, "block_size");
		print_cells(terminal, json_get_text(row, "cells"));
		fprintf(terminal->out, " %6s", format_share(heatmap_row_label(row), "share").text);
		print_names(terminal->out, json_object_get(row, "functions"),
			    terminal->columns > taken + 3 ? terminal->columns - taken : 2 * (size_t)MIN_NAME_COLUMNS);
		fputc('\n', terminal->out);
	}
	if (json_object_get(view, "cut_at"))
		terminal_print_paragraph(terminal, "", 0, "Cut after %zu rows; go on with --min-address %s.",
					 json_array_size(rows), json_get_text(view, "cut_at"));
}

/* What the heading says of the whole binary, or of the function that was asked for. */
static char *describe_samples(const json_t *result, const json_t *binary)
{
	bool function = has_function(result), from_ip = streq(json_get_text(binary, "source"), "ip");
	const char *samples = function ? "total" : "samples";
	double part = function ? 1 - json_get_real(binary, "left_out_percent") / 100 : 1;
	char *text = xstrdup("");

	if (!json_object_get(binary, "computed") && json_get_count(binary, "total"))
		text_append(&text, "%s", format_percent(json_get_real(binary, "share") * part).text);
	if (json_get_count(binary, samples) && (from_ip || !function))
		text_append(&text, "%s%s sample%s", *text ? ", " : "", count_label(binary, samples).text,
			    plural(binary, samples));
	return text;
}

const char *heatmap_at_least(const json_t *step, const char *settled)
{
	return json_get_bool(step, settled) ? "" : "at least ";
}

/* One line: the name, then as many facts as fit. `view` may be NULL. */
static void print_heading(const struct terminal *terminal, const json_t *result, const json_t *binary,
			  const json_t *view, bool alone)
{
	const json_t *most = json_array_get(json_object_get(binary, "working_set"), 2);
	const char *function = json_get_text(result, "function");
	CLEANUP(freep) char *file = build_short_name(json_object_get(result, "binaries"), binary, "path");
	CLEANUP(freep)
	char *path = xasprintf("%s%s", json_get_text(binary, "path"),
			       file + strlen(text_basename(json_get_text(binary, "path"))));
	CLEANUP(freep) char *name = xasprintf("%s%s%s", function, *function ? " in " : "", file);
	CLEANUP(freep) char *samples = describe_samples(result, binary);
	CLEANUP(freep)
	char *cell = view ? xasprintf(", cell %s", format_size(json_get_count(view, "block_size")).text) : xstrdup("");
	CLEANUP(freep)
	char *spread = xasprintf(" (%g%% in %s%s%s)", json_get_real(most, "percent"), heatmap_at_least(most, "settled"),
				 size_label(most, "bytes").text, json_get_bool(most, "settled") ? " of code" : "");
	bool with_spread =
		view && !alone && !json_get_count(binary, "left_out") &&
		terminal_width(name) + 2 + strlen(samples) + strlen(spread) + strlen(cell) <= terminal->columns;
	CLEANUP(freep)
	char *facts = xasprintf("%s%s%s%s", *samples ? "  " : "", samples, with_spread ? spread : "", cell);
	size_t room = MAX(terminal->columns, strlen(facts) + MIN_NAME_COLUMNS) - strlen(facts);

	fputs(terminal->colour ? BOLD : "", terminal->out);
	terminal_print_cut(terminal->out, !*function && terminal_width(path) <= room ? path : name, room, false);
	fputs(terminal->colour ? PLAIN : "", terminal->out);
	terminal_print_cut(terminal->out, facts, terminal->columns - MIN(room, terminal->columns), false);
	fputc('\n', terminal->out);
}

/* Starts an item of a list, on a new line if it would not fit. */
static void make_room(const struct terminal *terminal, size_t *column, size_t width, size_t indent)
{
	if (*column > indent && *column + 2 + width > terminal->columns) {
		fprintf(terminal->out, "\n%*s", (int)indent, "");
		*column = indent;
	}
	fputs("  ", terminal->out);
	*column += 2 + width;
}

static void print_working_set(const struct terminal *terminal, const json_t *binary)
{
	const json_t *steps = json_object_get(binary, "working_set");
	CLEANUP(freep) char *text = xstrdup("Working set:"), *pages = xstrdup("");

	json_each_at(i, step, steps) {
		const char *separator = !i ? " " : i + 1 < json_array_size(steps) ? ", " : " and ";

		text_append(&text, "%s%g%% %sin %s%s%s", separator, json_get_real(step, "percent"),
			    i ? "" : "of the heat is ", heatmap_at_least(step, "settled"),
			    size_label(step, "bytes").text, i ? "" : " of code");
		text_append(&pages, "%s%s%s", separator, heatmap_at_least(step, "pages_settled"),
			    count_label(step, "pages").text);
	}
	text_append(&text, ". In whole 4 KiB pages:%s.", pages);
	if (json_get_real(binary, "unseen_percent") >= 1)
		text_append(&text, " About %.0f%% of the heat is in code with no sample yet.",
			    json_get_real(binary, "unseen_percent"));
	terminal_print_wrapped(terminal, text, 0);
}

static void print_section(const struct terminal *terminal, const json_t *section)
{
	terminal_print_paragraph(terminal, "", 0, "%s %s-%s: %s of the heat, %s sampled, partition score %.2f",
				 json_get_text(section, "name"), json_get_text(section, "start"),
				 json_get_text(section, "end"), format_share(section, "hotness").text,
				 format_share(section, "utilization").text, json_get_real(section, "partition_score"));
}

/* The hottest few, in order of address, and BOLT's hot text. */
static void print_sections(const struct terminal *terminal, const json_t *binary)
{
	const json_t *sections = json_object_get(binary, "sections"), *hot_text = json_object_get(binary, "hot_text");

	json_each_at(i, section, sections) {
		uint64_t count = json_get_count(section, "count");
		size_t ahead = 0;

		for (size_t j = 0; count && j < json_array_size(sections) && ahead < LISTED_SECTIONS; j++)
			ahead += json_get_count(json_array_get(sections, j), "count") + (j < i) > count;
		if (json_get_real(section, "hotness") >= MIN_LISTED_HOTNESS && ahead < LISTED_SECTIONS)
			print_section(terminal, section);
	}
	if (json_get_count(hot_text, "count"))
		print_section(terminal, hot_text);
}

/* Whether the screen has lines to spare for a blank one between maps. */
static bool is_spaced(const struct terminal *terminal, const json_t *params)
{
	return terminal->rows >= 36 || json_object_get(params, "block_size");
}

static void print_binary(const struct terminal *terminal, const json_t *result, const json_t *binary, bool alone,
			 const char *gap)
{
	const json_t *views = json_object_get(binary, "views");
	CLEANUP(freep) char *caveats = heatmap_caveats(result, binary);

	json_each(view, views) {
		fputs(gap, terminal->out);
		print_heading(terminal, result, binary, view, alone);
		print_view(terminal, view);
	}
	if (!json_array_size(views)) {
		fputs(gap, terminal->out);
		print_heading(terminal, result, binary, NULL, alone);
		terminal_print_wrapped(terminal, "No samples at these addresses.", 0);
	}
	if (*caveats)
		terminal_print_wrapped(terminal, caveats, 0);
	if (!alone || !json_array_size(views) || has_function(result))
		return;
	print_working_set(terminal, binary);
	/* A section's figures hold only if all of its heat was counted. */
	if (!json_object_get(result, "min_address"))
		print_sections(terminal, binary);
}

static bool is_kernel(const json_t *binary)
{
	return streq(json_get_text(binary, "kind"), "kernel");
}

static bool has_map(const json_t *binary)
{
	return !streq(json_get_text(binary, "addresses"), "none");
}

static void print_undrawn(const struct terminal *terminal, const json_t *result, bool stored)
{
	const json_t *rest = json_object_get(result, "rest");
	uint64_t others = json_get_count(rest, "binaries");
	CLEANUP(freep) char *text = NULL;
	json_auto_t *shares = json_object();
	const char *path;
	json_t *share;

	/* Each run of profd has its own table of a program's JIT code. */
	json_each(binary, json_object_get(result, "binaries")) {
		path = json_get_text(binary, "path");
		if (!has_map(binary))
			json_put(shares, path, json_real(json_get_real(shares, path) + json_get_real(binary, "share")));
	}
	json_object_foreach(shares, path, share)
		text_append(&text, "%s %s %s (no addresses)", text ? "," : "Not drawn:", path,
			    format_share(shares, path).text);
	if (others)
		text_append(&text, "%s %s more %s %s", text ? "," : "Not drawn:", format_count(others).text,
			    others == 1 ? "binary" : "binaries",
			    stored ? "(choose with --binary)" : format_share(rest, "share").text);
	if (text)
		terminal_print_wrapped(terminal, text, 0);
}

static void print_legend(const struct terminal *terminal, const json_t *result)
{
	const json_t *scale = json_object_get(result, "scale");
	size_t indent = (size_t)fprintf(terminal->out, "Cell's share:"), column = indent;

	for (size_t level = 0; level <= json_array_size(scale) && level < ARRAY_SIZE(levels); level++) {
		CLEANUP(freep)
		char *words = level == 0   ? xstrdup("none")
			      : level == 1 ? xasprintf("<%g%%", json_number_value(json_array_get(scale, 1)))
					   : xasprintf("%g%%+", json_number_value(json_array_get(scale, level - 1)));

		make_room(terminal, &column, 2 + strlen(words), indent);
		print_cells(terminal, (char[]){ (char)('0' + level), '\0' });
		fprintf(terminal->out, " %s", words);
	}
	fputc('\n', terminal->out);
	terminal_print_paragraph(terminal, "", 0, "Blank: %s.  ~ empty rows skipped.%s%s",
				 has_function(result)			  ? "other code"
				 : json_object_get(result, "min_address") ? "no code, or outside the addresses"
									  : "no code",
				 heatmap_has_never_ran(result) ? "  _ " NEVER_RAN_WORDS "." : "",
				 has_function(result) ? "  Shares are of this function." : "");
}

static void print_address_range(const struct terminal *terminal, const json_t *result)
{
	uint64_t first = json_get_address(result, "min_address"), last = json_get_address(result, "max_address");
	CLEANUP(freep) char *text = xasprintf("Addresses %s ", format_address(first).text);

	if (last == UINT64_MAX)
		text_append(&text, "and up");
	else
		text_append(&text, "to %s (%s)", format_address(last).text, format_size(last - first + 1).text);
	terminal_print_wrapped(terminal, text, 0);
}

/* Without the samples of the kernel and of code that has no addresses: the screen gives their shares below. */
static void print_basis(const struct terminal *terminal, const json_t *result)
{
	json_auto_t *basis = json_copy(json_object_get(result, "basis"));
	json_auto_t *shorter = json_pack("{sO*}", "basis", basis);

	json_object_del(basis, "kernel");
	json_object_del(basis, "anonymous");
	json_object_del(basis, "unmapped");
	/* The heading has only one line of the screen. */
	json_object_del(basis, "cpu_seconds");
	json_object_del(basis, "cores");
	terminal_print_basis(terminal, shorter);
	terminal_print_weighting(terminal, result);
}

void heatmap_fit(const struct terminal *terminal, json_t *params)
{
	bool wraps = terminal->columns < FRAME_COLUMNS, spaced = is_spaced(terminal, params);
	bool narrowed = has_function(params) || json_object_get(params, "min_address") ||
			json_object_get(params, "max_address");
	int rows = (int)terminal->rows - FRAME_LINES - narrowed - spaced - (wraps ? WRAPPED_LINES : 0);
	int caveat_lines = wraps ? 2 : 1;

	json_put(params, "never_ran", json_true());
	json_put(params, "columns", json_count(terminal->columns));
	json_put(params, "rows", json_integer(MAX(rows, 1)));
	json_put(params, "margins",
		 json_pack("{si si si si}", "map",
			   1 + spaced + (narrowed + json_get_bool(params, "stored")) * caveat_lines, "branches",
			   caveat_lines, "single", FIGURE_LINES, "note", 1));
}

void heatmap_print(const struct terminal *terminal, const json_t *params, const json_t *result)
{
	const char *gap = is_spaced(terminal, params) ? "\n" : "";
	const json_t *binaries = json_object_get(result, "binaries");
	bool stored = json_object_get(json_array_get(binaries, 0), "computed");
	bool narrowed = json_object_get(result, "min_address");
	size_t maps = 0, drawn = 0;

	if (stored)
		terminal_print_wrapped(terminal, HEATMAP_STORED_HEADING, 0);
	else
		print_basis(terminal, result);
	if (narrowed)
		print_address_range(terminal, result);
	json_each(binary, binaries) {
		maps += has_map(binary);
		drawn += json_array_size(json_object_get(binary, "views"));
	}
	json_each(binary, binaries)
		if (has_map(binary) && !is_kernel(binary))
			print_binary(terminal, result, binary, maps == 1, gap);
	json_each(binary, binaries)
		if (is_kernel(binary))
			print_binary(terminal, result, binary, maps == 1, gap);
	if (narrowed && !maps)
		terminal_print_wrapped(terminal,
				       "No samples at these addresses. A map's rows show where there are some.", 0);
	fputs(gap, terminal->out);
	print_undrawn(terminal, result, stored);
	if (!drawn)
		return;
	print_legend(terminal, result);
	if (stored)
		terminal_print_wrapped(terminal, "Leave out --stored for the latest samples, or to zoom in.", 0);
	else if (!has_function(result))
		terminal_print_wrapped(
			terminal, "Zoom in with --binary NAME, --function NAME or --min-address X --max-address Y.", 0);
}
