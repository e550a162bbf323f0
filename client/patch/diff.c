#include "client/patch/diff.h"

#define CONTEXT_LINES 3

/* In git's quotes, unless it is plain. */
static void write_path(FILE *out, const char *before, const char *side, const char *path)
{
	bool plain = true;

	for (const uint8_t *at = (const uint8_t *)path; *at; at++)
		plain &= *at > ' ' && *at < 0x7f && *at != '"' && *at != '\\';
	fprintf(out, "%s%s%s/", before, plain ? "" : "\"", side);
	for (const uint8_t *at = (const uint8_t *)path; *at; at++)
		fprintf(out, *at < ' ' || *at >= 0x7f || *at == '"' || *at == '\\' ? "\\%03o" : "%c", *at);
	fputs(plain ? "" : "\"", out);
}

static void write_line(FILE *out, const struct tree_file *file, const struct tree_line *line)
{
	fputc(line->flags & LINE_REMOVED ? '-' : ' ', out);
	fwrite(file->text.items + line->offset, 1, line[1].offset - line->offset, out);
	if (file->text.items[line[1].offset - 1] != '\n')
		fputs("\n\\ No newline at end of file\n", out);
}

size_t diff_write(FILE *out, const struct tree_file *file)
{
	const struct tree_line *lines = file->lines.items;
	const size_t last = tree_last_line(file);
	size_t total = 0;

	for (size_t line = 1; line <= last; line++) {
		if (!(lines[line].flags & LINE_REMOVED))
			continue;

		const size_t first = line > CONTEXT_LINES ? line - CONTEXT_LINES : 1;
		size_t removed = 0;

		for (size_t next = line; next <= MIN(last, line + (size_t)2 * CONTEXT_LINES + 1); next++)
			if (lines[next].flags & LINE_REMOVED) {
				line = next;
				removed++;
			}

		const size_t count = MIN(last, line + CONTEXT_LINES) - first + 1;

		if (!total) {
			write_path(out, "--- ", "a", file->path);
			write_path(out, "\n+++ ", "b", file->path);
			fputc('\n', out);
		}
		fprintf(out, "@@ -%zu,%zu +%zu,%zu @@\n", first, count, first - total - (count == removed),
			count - removed);
		for (size_t i = 0; i < count; i++)
			write_line(out, file, &lines[first + i]);
		total += removed;
	}
	return total;
}
