#include "client/render/coverage/source.h"

#include <inttypes.h>

#include "client/render/labels.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define SHOWN_REGION_LINES 6
#define MARGIN_COLUMNS 16
#define MIN_TEXT_COLUMNS 40

static const struct mark {
	const char *state, *word, *colour;
} marks[] = {
	{ "executed", "ran", "\033[32m" },
	{ "never-entered", "never", "\033[31m" },
	{ "", "?", "\033[33m" },
};

static const struct mark *mark_of(const json_t *line)
{
	const struct mark *mark = marks;

	while (*mark->state && !streq(mark->state, json_get_text(line, "state")))
		mark++;
	return mark;
}

static void print_line(const struct terminal *terminal, const struct source_file *file, uint64_t number,
		       const struct mark *mark, size_t width)
{
	CLEANUP(freep) char *text = source_file_line(file, number);
	const bool coloured = terminal->colour && *mark->colour;

	fprintf(terminal->out, "%s%5s %7" PRIu64 " |%s%s", coloured ? mark->colour : "", mark->word, number,
		coloured ? "\033[0m" : "", *text ? " " : "");
	terminal_print_cut(terminal->out, text, width, false);
	fputc('\n', terminal->out);
}

static const struct mark no_mark = { "", "", "" };

void source_print_marked(const struct terminal *terminal, const json_t *source, const struct source_file *file)
{
	const json_t *lines = json_object_get(source, "lines");
	uint64_t counts[ARRAY_SIZE(marks)] = { 0 }, watched_ns = UINT64_MAX;
	CLEANUP(freep) char *time = xstrdup("");
	size_t next = 0;

	json_each(line, lines) {
		counts[mark_of(line) - marks]++;
		if (json_object_get(line, "watched_ns"))
			watched_ns = MIN(watched_ns, json_get_count(line, "watched_ns"));
	}
	if (watched_ns != UINT64_MAX)
		text_append(&time, " in at least %s of watching", format_duration((int64_t)watched_ns).text);
	fprintf(terminal->out, "\n%s\n", json_get_text(source, "file"));
	terminal_print_paragraph(terminal, "", 0,
				 "Of its lines with code, %s ran, %s never ran%s, and %s are unknown (?). A line "
				 "without a mark has no code of its own, and may have run.",
				 format_count(counts[0]).text, format_count(counts[1]).text, time,
				 format_count(counts[2]).text);
	fputc('\n', terminal->out);
	for (uint64_t number = 1; number <= file->lines.count; number++) {
		const json_t *line;

		while ((line = json_array_get(lines, next)) && json_get_count(line, "line") < number)
			next++;
		print_line(terminal, file, number, json_get_count(line, "line") == number ? mark_of(line) : &no_mark,
			   SIZE_MAX);
	}
}

/* The files of one binary's regions, each read once. */
struct shelf {
	const json_t *landmarks;
	const char *root;
	struct map files; /* by the hash of the path; without text if it is not at hand */
	bool lacks_some;
};

static void shelf_clear(struct shelf *shelf)
{
	map_each(slot, &shelf->files) {
		source_file_clear(slot->value);
		free(slot->value);
	}
	map_clear(&shelf->files);
}

static const struct source_file *shelf_get(struct shelf *shelf, const char *path)
{
	struct source_file *file = map_get(&shelf->files, hash_text(path));
	struct error err;

	if (file)
		return file;
	file = xcalloc(1, sizeof(*file));
	map_put(&shelf->files, hash_text(path), file);
	if (source_file_find(file, path, shelf->root, json_object_get(shelf->landmarks, path), &err) < 0) {
		shelf->lacks_some = true;
		if (err.code != -ENOENT)
			log_line("warning: %s", err.message);
	}
	return file;
}

static void print_region_heading(FILE *out, const json_t *region, uint64_t binary_watched_ns)
{
	const json_t *guard = json_object_get(region, "guard");
	const uint64_t first = json_get_count(region, "line"), last = json_get_count(region, "last_line");

	fprintf(out, "  %9s B  %s  %s:%" PRIu64, count_label(region, "size").text, json_get_text(region, "function"),
		json_get_text(region, "file"), first);
	if (last > first)
		fprintf(out, "-%" PRIu64, last);
	if (guard)
		fprintf(out, "  [guarded at %s:%" PRIu64 "]", text_basename(json_get_text(guard, "file")),
			json_get_count(guard, "line"));
	if (json_get_bool(region, "error_path"))
		fputs("  [error path]", out);
	if (json_get_bool(region, "new"))
		fputs("  [new]", out);
	if (json_get_bool(region, "weak"))
		fputs("  [weak: not watched long enough]", out);
	else if (json_get_count(region, "watched_ns") < binary_watched_ns / 10 * 9)
		fprintf(out, "  [watched for %s]", duration_label(region, "watched_ns").text);
	fputc('\n', out);
}

static void print_region_source(const struct terminal *terminal, const json_t *region, const struct source_file *file)
{
	const json_t *guard = json_object_get(region, "guard");
	const uint64_t first = json_get_count(region, "line"), last = json_get_count(region, "last_line");
	const uint64_t shown = last - first > SHOWN_REGION_LINES ? first + SHOWN_REGION_LINES - 1 : last;
	const size_t width = MAX(terminal->columns, MARGIN_COLUMNS + MIN_TEXT_COLUMNS) - MARGIN_COLUMNS;

	if (streq(json_get_text(guard, "file"), json_get_text(region, "file")))
		print_line(terminal, file, json_get_count(guard, "line"), &(struct mark){ "", "guard", "" }, width);
	for (uint64_t number = first; number <= shown; number++)
		print_line(terminal, file, number, &marks[1], width);
	if (shown < last)
		fprintf(terminal->out, "%*sand %s more lines\n", MARGIN_COLUMNS, "", format_count(last - shown).text);
}

void regions_print(const struct terminal *terminal, const json_t *binary, const char *root)
{
	CLEANUP(shelf_clear) struct shelf shelf = { json_object_get(binary, "landmarks"), root };
	const json_t *regions = json_object_get(binary, "regions");
	const uint64_t omitted = json_get_count(binary, "regions_omitted");

	if (!json_array_size(regions) && !omitted)
		return;
	fprintf(terminal->out, "\nDead regions in functions that ran (%s):\n",
		format_count(json_array_size(regions) + omitted).text);
	json_each(region, regions) {
		const struct source_file *file = shelf_get(&shelf, json_get_text(region, "file"));

		print_region_heading(terminal->out, region,
				     json_get_count(json_object_get(binary, "observed"), "watched_ns"));
		if (file->text)
			print_region_source(terminal, region, file);
	}
	if (omitted)
		fprintf(terminal->out, "  and %s more; --limit shows them\n", format_count(omitted).text);
	if (shelf.lacks_some)
		terminal_print_wrapped(terminal, "To see their source, give --source-root a checkout of this build.",
				       0);
}
