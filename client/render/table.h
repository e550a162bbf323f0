/* Aligned columns. On a narrow terminal the widest of the flexible ones are cut. */
#pragma once

#include "client/render/terminal.h"
#include "common/base/vec.h"

enum column_style {
	COLUMN_NUMBER,	 /* to the right, never cut */
	COLUMN_WORD,	 /* never cut */
	COLUMN_NAME,	 /* loses its end */
	COLUMN_FUNCTION, /* see function_names_fit() */
	COLUMN_PATH,	 /* loses its start */
};

struct column {
	const char *title;
	enum column_style style;
};

struct table {
	const struct column *columns;
	size_t column_count;
	struct strings cells; /* row by row */
};

#define TABLE_OF(array)                                                                                                \
	{                                                                                                              \
		.columns = (array), .column_count = ARRAY_SIZE(array)                                                  \
	}

/* The next cell. The text must be inert. */
PRINTF(2, 3) void table_add(struct table *table, const char *format, ...);
void table_print(const struct terminal *terminal, struct table *table);
void table_clear(struct table *table);
