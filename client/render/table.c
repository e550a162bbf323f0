#include "client/render/table.h"

#include "client/render/function_names.h"

#define GAP 2
#define NARROWEST 12

void table_add(struct table *table, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vec_push(&table->cells, xvasprintf(format, arguments));
	va_end(arguments);
}

void table_clear(struct table *table)
{
	strings_clear(&table->cells);
}

/* Row 0 holds the titles. */
static const char *cell_at(const struct table *table, size_t row, size_t column)
{
	return row ? table->cells.items[(row - 1) * table->column_count + column] : table->columns[column].title;
}

static void fit(const struct terminal *terminal, const struct table *table, size_t *widths)
{
	size_t total = (table->column_count - 1) * GAP;

	for (size_t column = 0; column < table->column_count; column++)
		total += widths[column];
	for (; terminal->bounded && total > terminal->columns; total--) {
		size_t *widest = NULL;

		for (size_t column = 0; column < table->column_count; column++)
			if (table->columns[column].style >= COLUMN_NAME &&
			    widths[column] > (widest ? *widest : NARROWEST))
				widest = &widths[column];
		if (!widest)
			return;
		--*widest;
	}
}

void table_print(const struct terminal *terminal, struct table *table)
{
	CLEANUP(freep) size_t *widths = xcalloc(table->column_count, sizeof(*widths));
	size_t rows = table->cells.count / table->column_count + 1;

	for (size_t row = 0; row < rows; row++)
		for (size_t column = 0; column < table->column_count; column++)
			widths[column] = MAX(widths[column], terminal_width(cell_at(table, row, column)));
	fit(terminal, table, widths);
	for (size_t column = 0; column < table->column_count; column++)
		if (table->columns[column].style == COLUMN_FUNCTION)
			function_names_fit(&table->cells, column, table->column_count, widths[column]);

	for (size_t row = 0; row < rows; row++) {
		size_t owed = 0; /* spaces, printed only if something follows them */

		for (size_t column = 0; column < table->column_count; column++) {
			enum column_style style = table->columns[column].style;
			const char *cell = cell_at(table, row, column);
			size_t room = widths[column] - MIN(terminal_width(cell), widths[column]);

			owed += style == COLUMN_NUMBER ? room : 0;
			if (*cell) {
				fprintf(terminal->out, "%*s", (int)owed, "");
				terminal_print_cut(terminal->out, cell,
						   style == COLUMN_FUNCTION ? SIZE_MAX : widths[column],
						   style == COLUMN_PATH);
				owed = 0;
			}
			owed += GAP + (style == COLUMN_NUMBER ? 0 : room);
		}
		fputc('\n', terminal->out);
	}
}
