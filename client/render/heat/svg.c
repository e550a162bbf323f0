#include "client/render/heat/svg.h"

#include "client/render/build_names.h"
#include "client/render/function_names.h"
#include "client/render/heat/heatmap.h"
#include "client/render/heat/svg_text.h"
#include "client/render/labels.h"
#include "common/base/text/text.h"

#define DEFAULT_LINE_SIZE 64
#define SCREEN_COLUMNS 1000 /* wide enough that each row comes with all the names it can have */
#define SCREEN_ROWS 72
#define MAX_ROWS 512
#define MAX_CELLS 16384
#define MAX_NAME_COLUMNS 200
#define LISTED_FUNCTIONS 5

/* In pixels. All text is monospaced, so that its width is known without the font. */
#define CHARACTER 7.3
#define LINE 17
#define MARGIN 20
#define MAP_WIDTH 704
#define ROW_HEIGHT 16
#define CELL_HEIGHT 11
#define NAME_COLUMNS 40
#define SHARE_COLUMNS 7

#define LEVEL_NEVER_RAN 7

/* Darker with each level of heat, so that they can be told apart in grey too. */
static const char *const level_colours[] = {
	"#e9ecef", "#fbe38a", "#fdbb4f", "#f7863a", "#e0432a", "#a5122f", "#4d0a3c", [LEVEL_NEVER_RAN] = "#a9c6ec",
};
static const char *const section_colours[] = { "#2b6cb0", "#2f9e6b", "#8b5cf6", "#0fb5c9", "#7a8b1e", "#d86bb5" };

struct picture {
	FILE *out;
	const json_t *result;
	double y;	    /* the top of what comes next */
	double map_x;	    /* after the widest address */
	unsigned columns;   /* of text across the picture */
	size_t rows, cells; /* drawn so far */
};

/* One row of one map. */
struct strip {
	const json_t *row, *sections;
	uint64_t first, last, block_size;
	double cell_width;
};

static void draw_text(const struct picture *picture, double x, const char *style, const char *text, size_t columns)
{
	fprintf(picture->out, "<text x=\"%.1f\" y=\"%.0f\" %s>", x, picture->y + CELL_HEIGHT - 1, style);
	svg_put_text(picture->out, text, columns);
	fputs("</text>\n", picture->out);
}

#define FAINT "fill=\"#5c6670\""
#define BOLD "font-weight=\"bold\""
#define TO_THE_LEFT "text-anchor=\"end\""

/* Frees the text, which may hold several lines. */
static void draw_lines(struct picture *picture, const char *style, char *text)
{
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (!*line)
			continue;
		draw_text(picture, MARGIN, style, line, picture->columns);
		picture->y += LINE;
	}
	free(text);
}

/* Frees the text. */
static void draw_note(struct picture *picture, char *text)
{
	char *wrapped = NULL;
	size_t size;
	struct terminal page = { .out = text_stream_open(&wrapped, &size), .columns = picture->columns };

	terminal_print_wrapped(&page, text, 0);
	text_stream_close(page.out);
	free(text);
	draw_lines(picture, FAINT, wrapped);
}

static void draw_basis(struct picture *picture)
{
	const json_t *result = picture->result;
	char *text = NULL;
	size_t size;
	struct terminal page = { .out = text_stream_open(&text, &size), .columns = picture->columns };

	terminal_print_basis(&page, result);
	terminal_print_weighting(&page, result);
	if (!json_object_get(result, "basis"))
		fputs(HEATMAP_STORED_HEADING "\n", page.out);
	if (json_object_get(result, "min_address"))
		fprintf(page.out, "Addresses %s to %s\n", json_get_text(result, "min_address"),
			json_get_text(result, "max_address"));
	text_stream_close(page.out);
	draw_lines(picture, FAINT, text);
}

static struct label level_label(const json_t *result, size_t level)
{
	const json_t *scale = json_object_get(result, "scale");
	struct label label = { "no samples" };

	if (level == LEVEL_NEVER_RAN)
		return (struct label){ NEVER_RAN_WORDS };
	if (level)
		snprintf(label.text, sizeof(label.text), level == 1 ? "under %g%%" : "%g%% or more",
			 json_number_value(json_array_get(scale, MAX(level - 1, 1))));
	return label;
}

/* An entry of a legend. Moves *x past it, and goes to a new line first if it must. */
static void draw_key(struct picture *picture, double *x, const char *colour, int height, const char *words)
{
	double width = 32 + CHARACTER * (double)terminal_width(words);

	if (*x + width > MARGIN + CHARACTER * picture->columns) {
		*x = MARGIN;
		picture->y += LINE;
	}
	fprintf(picture->out, "<rect x=\"%.1f\" y=\"%.0f\" width=\"11\" height=\"%d\" fill=\"%s\"/>", *x,
		picture->y + (CELL_HEIGHT - height) / 2.0, height, colour);
	draw_text(picture, *x + 16, "", words, picture->columns);
	*x += width;
}

static void draw_legend(struct picture *picture)
{
	const size_t levels = LEVEL_NEVER_RAN + heatmap_has_never_ran(picture->result);
	double x = MARGIN + 15 * CHARACTER;

	draw_text(picture, MARGIN, "", "Cell's share:", picture->columns);
	for (size_t level = 0; level < levels; level++)
		draw_key(picture, &x, level_colours[level], CELL_HEIGHT, level_label(picture->result, level).text);
	picture->y += LINE;
	draw_note(picture,
		  xasprintf("%sBlank: no code, or not asked for. Dashes: rows without samples are skipped. "
			    "Code without samples may still have run.",
			    json_object_get(picture->result, "function") ? "Shares are of this function. " : ""));
}

/* One run of equal cells. Its tooltip names those of the row's hottest functions that reach into it. */
static void draw_cells(const struct picture *picture, const struct strip *strip, size_t at, size_t count, size_t level)
{
	uint64_t first = strip->first + at * strip->block_size;
	uint64_t last = first + MIN(count * strip->block_size - 1, UINT64_MAX - first);

	fprintf(picture->out, "<rect x=\"%.2f\" y=\"%.0f\" width=\"%.2f\" height=\"%d\" fill=\"%s\"><title>%s-%s: %s",
		picture->map_x + (double)at * strip->cell_width, picture->y,
		(double)count * strip->cell_width - (strip->cell_width >= 4), CELL_HEIGHT, level_colours[level],
		format_address(first).text, format_address(last).text, level_label(picture->result, level).text);
	json_each(function, json_object_get(strip->row, "functions")) {
		uint64_t start = json_get_address(function, "address"), size = json_get_count(function, "size");

		if (level && level != LEVEL_NEVER_RAN && size &&
		    (start >= first ? start <= last : first - start < size)) {
			CLEANUP(freep)
			char *name = function_name_fit(json_get_text(function, "name"), MAX_NAME_COLUMNS);

			fputc('\n', picture->out);
			svg_put_text(picture->out, name, MAX_NAME_COLUMNS);
		}
	}
	fputs("</title></rect>\n", picture->out);
}

/* A line under the cells, in the colour of each section. */
static void underline_sections(const struct picture *picture, const struct strip *strip)
{
	double per_byte = strip->cell_width / (double)strip->block_size;

	json_each_at(i, section, strip->sections) {
		uint64_t first = MAX(json_get_address(section, "start"), strip->first);
		uint64_t last = MIN(json_get_address(section, "end") - 1, strip->last);

		if (first <= last)
			fprintf(picture->out, "<rect x=\"%.2f\" y=\"%.0f\" width=\"%.2f\" height=\"2\" fill=\"%s\"/>\n",
				picture->map_x + (double)(first - strip->first) * per_byte,
				picture->y + CELL_HEIGHT + 1, MAX((double)(last - first + 1) * per_byte - 1, 1),
				section_colours[i]);
	}
}

static void draw_share(const struct picture *picture, double x, const json_t *of, const json_t *function,
		       size_t columns)
{
	double share = json_get_real(of, "share");
	CLEANUP(freep) char *figure = share < 0.05 ? xstrdup("<0.1%") : xasprintf("%.1f%%", share);
	CLEANUP(freep) char *name = function_name_fit(json_get_text(function, "name"), columns);

	draw_text(picture, x + SHARE_COLUMNS * CHARACTER, TO_THE_LEFT, figure, SHARE_COLUMNS);
	draw_text(picture, x + (SHARE_COLUMNS + 1) * CHARACTER, "", name, columns);
}

static void draw_row(struct picture *picture, const struct strip *strip)
{
	const json_t *hottest = json_array_get(json_object_get(strip->row, "functions"), 0);
	const char *cells = json_get_text(strip->row, "cells");

	draw_text(picture, picture->map_x - 8, FAINT " " TO_THE_LEFT, format_address(strip->first).text,
		  picture->columns);
	for (size_t at = 0, count; cells[at]; at += count) {
		size_t level = cells[at] == CELL_NEVER_RAN ? LEVEL_NEVER_RAN : (size_t)(cells[at] - '0');

		count = level && level != LEVEL_NEVER_RAN ? 1 : strspn(cells + at, (char[]){ cells[at], '\0' });
		if (level < ARRAY_SIZE(level_colours))
			draw_cells(picture, strip, at, count, level);
	}
	underline_sections(picture, strip);
	draw_share(picture, picture->map_x + MAP_WIDTH, heatmap_row_label(strip->row), hottest,
		   NAME_COLUMNS - SHARE_COLUMNS - 1);
	picture->y += ROW_HEIGHT;
	picture->rows++;
	picture->cells += strlen(cells);
}

static void draw_ruler(struct picture *picture, uint64_t line_size, const struct strip *strip)
{
	for (uint64_t cell = 0; cell < line_size; cell += (line_size + 3) / 4) {
		double x = picture->map_x + (double)cell * strip->cell_width;
		CLEANUP(freep) char *offset = xasprintf("+%s", format_address(cell * strip->block_size).text);

		fprintf(picture->out, "<path d=\"M%.1f %.0fv14\" stroke=\"#9aa3ab\"/>", x + 0.5, picture->y);
		draw_text(picture, x + 4, FAINT, offset, picture->columns);
	}
	picture->y += LINE;
}

static void draw_view(struct picture *picture, const json_t *view, const json_t *sections)
{
	uint64_t line_size = MAX(json_get_count(view, "line_size"), 1), block_size = json_get_count(view, "block_size");
	struct strip strip = { .sections = sections,
			       .block_size = block_size,
			       .cell_width = MAP_WIDTH / (double)line_size };
	const char *cut_at = json_get_text(view, "cut_at");
	CLEANUP(freep) char *scale = xasprintf("cell %s", format_size(block_size).text);

	draw_text(picture, picture->map_x - 8, TO_THE_LEFT, scale, picture->columns);
	draw_text(picture, picture->map_x + MAP_WIDTH + 2 * CHARACTER, FAINT, "row's hottest function", NAME_COLUMNS);
	draw_ruler(picture, line_size, &strip);
	json_each_at(i, row, json_object_get(view, "rows")) {
		if (picture->rows >= MAX_ROWS || picture->cells >= MAX_CELLS) {
			cut_at = json_get_text(row, "address");
			break;
		}
		strip.row = row;
		strip.first = json_get_address(row, "address");
		if (i && strip.first - 1 != strip.last) {
			fprintf(picture->out,
				"<path d=\"M%.1f %.1fh%d\" stroke=\"#9aa3ab\" stroke-dasharray=\"3 4\"/>\n",
				picture->map_x, picture->y + 2.5, MAP_WIDTH);
			picture->y += 7;
		}
		strip.last = strip.first + MIN(line_size * block_size - 1, UINT64_MAX - strip.first);
		draw_row(picture, &strip);
	}
	picture->y += 4;
	if (*cut_at)
		draw_note(picture, xasprintf("Cut here; raise --block-size, or go on with --min-address %s.", cut_at));
}

/* A new array of as many as there are colours, the hottest first. */
static json_t *hottest_sections(const json_t *binary)
{
	json_t *hottest = json_array();

	json_each(section, json_object_get(binary, "sections")) {
		uint64_t count = json_get_count(section, "count");
		size_t place = 0;

		while (json_get_count(json_array_get(hottest, place), "count") >= MAX(count, 1))
			place++;
		if (count)
			json_array_insert(hottest, place, section);
		json_array_remove(hottest, ARRAY_SIZE(section_colours));
	}
	return hottest;
}

static char *describe_working_set(const json_t *steps)
{
	const json_t *half = json_array_get(steps, 0), *most = json_array_get(steps, 1),
		     *all = json_array_get(steps, 2);

	return xasprintf("Working set: 50%% of the heat is in %s%s of code, 90%% in %s%s and 99%% in %s%s.",
			 heatmap_at_least(half, "settled"), size_label(half, "bytes").text,
			 heatmap_at_least(most, "settled"), size_label(most, "bytes").text,
			 heatmap_at_least(all, "settled"), size_label(all, "bytes").text);
}

static void draw_figures(struct picture *picture, const json_t *binary, const json_t *sections, const json_t *functions)
{
	double x = MARGIN;

	json_each_at(i, item, sections) {
		CLEANUP(freep) char *name = svg_shorten(json_get_text(item, "name"), NAME_COLUMNS, false);
		CLEANUP(freep) char *words = xasprintf("%s %.1f%% of this map", name, json_get_real(item, "hotness"));

		draw_key(picture, &x, section_colours[i], 3, words);
	}
	picture->y += json_array_size(sections) ? LINE : 0;
	draw_note(picture, describe_working_set(json_object_get(binary, "working_set")));
	for (size_t i = 0; i < MIN(json_array_size(functions), LISTED_FUNCTIONS); i++) {
		const json_t *item = json_array_get(functions, i);

		if (!i)
			draw_text(picture, MARGIN, FAINT, "Hottest:", picture->columns);
		draw_share(picture, MARGIN + 8 * CHARACTER, item, item, picture->columns - 16);
		picture->y += LINE;
	}
}

static const json_t *listed_functions(const json_t *listing, const json_t *binary)
{
	json_each(listed, json_object_get(listing, "binaries"))
		if (streq(json_get_text(listed, "identity"), json_get_text(binary, "identity")))
			return json_object_get(listed, "functions");
	return NULL;
}

static void draw_binary(struct picture *picture, const json_t *binary, const json_t *listing)
{
	const json_t *views = json_object_get(binary, "views");
	CLEANUP(freep) char *build = build_label(binary);
	CLEANUP(freep) char *path = svg_shorten(json_get_text(binary, "path"), picture->columns / 2, true);
	CLEANUP(freep)
	char *share = json_object_get(binary, "computed") ? xstrdup("")
							  : xasprintf("%.1f%%, ", json_get_real(binary, "share"));
	json_auto_t *sections = hottest_sections(binary);

	picture->y += LINE;
	draw_lines(picture, BOLD,
		   xasprintf("%s: %s%s samples%s%s", path, share, count_label(binary, "samples").text,
			     *build ? ", build " : "", build));
	picture->y += 4;
	json_each(view, views)
		draw_view(picture, view, sections);
	if (json_array_size(views))
		draw_figures(picture, binary, sections, listed_functions(listing, binary));
	else
		draw_note(picture, xstrdup(streq(json_get_text(binary, "addresses"), "none")
						   ? "This code has no addresses, and so no map."
						   : "No samples at these addresses."));
	draw_note(picture, heatmap_caveats(picture->result, binary));
}

/* In characters. The label of the cell size stands in the same column. */
static size_t widest_address(const json_t *binaries)
{
	size_t widest = strlen("cell 256 KiB");

	json_each(binary, binaries) {
		json_each(view, json_object_get(binary, "views")) {
			const json_t *rows = json_object_get(view, "rows");

			widest = MAX(widest,
				     strlen(json_get_text(json_array_get(rows, json_array_size(rows) - 1), "address")));
		}
	}
	return widest;
}

static void draw_all(struct picture *picture, const char *title, const json_t *listing)
{
	const json_t *binaries = json_object_get(picture->result, "binaries");
	const json_t *rest = json_object_get(picture->result, "rest");
	uint64_t others = json_get_count(rest, "binaries");

	draw_text(picture, MARGIN, BOLD " font-size=\"18\"", title, picture->columns * 2 / 3);
	picture->y += LINE + 6;
	draw_basis(picture);
	picture->y += 6;
	draw_legend(picture);
	json_each(binary, binaries)
		draw_binary(picture, binary, listing);
	picture->y += others || !json_array_size(binaries) ? LINE : 0;
	if (!json_array_size(binaries))
		draw_note(picture, xstrdup("No samples at these addresses."));
	if (others)
		draw_note(picture, xasprintf("Not drawn: %s more %s, with %s samples. --binary chooses one.",
					     format_count(others).text, others == 1 ? "binary" : "binaries",
					     count_label(rest, "samples").text));
}

void heatmap_svg_fit(json_t *params, uint64_t line_size)
{
	heatmap_fit(&(struct terminal){ .columns = SCREEN_COLUMNS, .rows = SCREEN_ROWS }, params);
	json_put(params, "line_size", json_count(line_size ?: DEFAULT_LINE_SIZE));
}

void heatmap_write_svg(FILE *out, const json_t *result, const json_t *listing)
{
	const json_t *binaries = json_object_get(result, "binaries");
	const char *function = json_get_text(result, "function");
	CLEANUP(freep) char *body = NULL;
	CLEANUP(freep)
	char *title = xasprintf("Code heatmap: %s%s%s%s", function, *function ? " in " : "",
				text_basename(json_get_text(json_array_get(binaries, 0), "path")),
				json_array_size(binaries) > 1 ? " and other binaries" : "");
	size_t size;
	struct picture picture = { .out = text_stream_open(&body, &size),
				   .result = result,
				   .y = MARGIN,
				   .map_x = MARGIN + 8 + (unsigned)(CHARACTER * (double)widest_address(binaries)) };
	unsigned width = (unsigned)(picture.map_x + MAP_WIDTH + CHARACTER * NAME_COLUMNS) + MARGIN;

	picture.columns = (unsigned)((width - 2 * MARGIN) / CHARACTER);
	draw_all(&picture, title, listing);
	text_stream_close(picture.out);

	unsigned height = (unsigned)picture.y + MARGIN;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" viewBox=\"0 0 %u %u\" "
		"font-family=\"DejaVu Sans Mono,Menlo,Consolas,monospace\" font-size=\"12\" fill=\"#1c2126\""
		">\n<title>",
		width, height, width, height);
	svg_put_text(out, title, MAX_NAME_COLUMNS);
	fprintf(out, "</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n", body);
}
