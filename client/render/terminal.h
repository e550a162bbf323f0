/* What the output can show, and text cut to fit. */
#pragma once

#include "common/base/wire/json_list.h"

struct terminal {
	FILE *out;
	unsigned columns, rows; /* the terminal's, else $COLUMNS and $LINES, else 100 and 50 */
	bool bounded;		/* false when nothing states a width, so that names need no cutting */
	bool colour;		/* a terminal, and no NO_COLOR */
};

struct terminal terminal_for(FILE *out);

/* Writes a file's content: as it is, or on a terminal with all controls but tabs and newlines as \xNN. */
void terminal_write_data(FILE *out, const char *data, size_t size);

/* Columns that inert text takes up. */
size_t terminal_width(const char *text);
/* Prints at most `width` columns, with "..." in place of the end, or of the start. Returns the columns used. */
size_t terminal_print_cut(FILE *out, const char *text, size_t width, bool keep_end);
/* Prints a paragraph, wrapped at spaces. The cursor stands at column `indent`, where later lines start too. */
void terminal_print_wrapped(const struct terminal *terminal, const char *text, size_t indent);
/* The same from the start of a line: `label`, padded to `indent` columns, and then the paragraph. */
PRINTF(4, 5)
void terminal_print_paragraph(const struct terminal *terminal, const char *label, size_t indent, const char *format,
			      ...);

/* What a report rests on, from its `basis`: event, mode, samples, period of time, and what is not in it. */
void terminal_print_basis(const struct terminal *terminal, const json_t *result);
/* One line, if the result says that its shares are not ratios of its counts. */
void terminal_print_weighting(const struct terminal *terminal, const json_t *result);
