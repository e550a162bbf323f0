/*
 * ClickHouse's RowBinary format. It has no names: columns follow each other with nothing between them or between rows.
 * Integers are little-endian, and a string or an array begins with its length in ULEB128.
 *
 * So that no code depends on that order, DEFINE_ROW turns one list of columns into a struct with a field for each, and
 * into a format that drives the encoding, the decoding and the lists of names in SQL.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

DEFINE_VEC(row_numbers, uint64_t)

/* clang-format off */
/* The name of each type, its field, its type on the server, and the size of one number. */
#define ROW_TYPES(X) \
	X(U8, uint64_t, "UInt8", 1) \
	X(U16, uint64_t, "UInt16", 2) \
	X(U32, uint64_t, "UInt32", 4) \
	X(U64, uint64_t, "UInt64", 8) \
	X(I64, int64_t, "Int64", 8) \
	X(F64, double, "Float64", 8) \
	X(DATE, uint64_t, "Date", 2)		/* days since 1970 */ \
	X(COUNT, uint64_t, "UInt64", 8)		/* is read as at most COUNT_MAX */ \
	X(TIME, int64_t, "Int64", 8)		/* is read as at least 0 */ \
	X(TEXT, const char *, "String", 0)	/* is read up to a NUL, and made inert. NULL is written as "" */ \
	X(BLOB, struct cursor, "String", 0)	/* is borrowed */ \
	X(U8S, struct row_numbers, "Array(UInt8)", 1) \
	X(U64S, struct row_numbers, "Array(UInt64)", 8) \
	X(COUNTS, struct row_numbers, "Array(UInt64)", 8) \
	X(TIMES, struct row_numbers, "Array(Int64)", 8) \
	X(TEXTS, struct strings, "Array(String)", 0) \
	X(U64_LISTS, VEC(struct row_numbers), "Array(Array(UInt64))", 8) /* is never read */

#define ROW_TYPE_NAME(name, ...) ROW_##name,
#define ROW_TYPE_FIELD(name, type, ...) typedef type row_field_##name;
enum row_type { ROW_TYPES(ROW_TYPE_NAME) };
ROW_TYPES(ROW_TYPE_FIELD)

struct row_column {
	const char *name; /* NULL ends a list */
	enum row_type type;
	size_t offset;
};

/* The first member of each row. The row owns its arrays, and the texts in `texts`. */
struct row {
	const struct row_column *columns;
	size_t following; /* while a reply is read: its rows after this one */
	struct strings texts;
};

#define ROW_FIELD(row, name, type) row_field_##type name;
#define ROW_COLUMN(row, name, type) { #name, ROW_##type, offsetof(struct row, name) },
/* `list` calls X(R, name, type) for each column. Defines `struct name` and name##_columns. */
#define DEFINE_ROW(name, list) \
	struct name { struct row base; list(ROW_FIELD, name) }; \
	static const struct row_column name##_columns[] = { list(ROW_COLUMN, name) { 0 } };

/* Declares a row that is cleared at the end of its scope. */
#define ROW(type, name, ...) CLEANUP(row_clear) struct type name = { { type##_columns }, __VA_ARGS__ }

/*
 * Runs the body for each row of a reply, which begins with their number in ULEB128. Afterwards the cursor is bad unless
 * it held just those rows. The body may set `bad` to refuse a row and stop.
 */
#define rows_each(type, name, reply) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
	for (CLEANUP(row_clear) struct type name = { { type##_columns, row_take_count(reply) } }; \
	     row_take_next(reply, &(name).base);)
/* clang-format on */

/* Empties the arrays and frees the texts of a struct from DEFINE_ROW. */
void row_clear(void *any);
void row_put(struct bytes *out, const struct row *row);
bool row_take_next(struct cursor *reply, struct row *row);
/* The number of rows, or of the elements of an array. It is never more than the bytes that are left. */
size_t row_take_count(struct cursor *c);

/* "a, b", or with their types "a String, b UInt8". The caller frees it. */
char *row_list_columns(const struct row_column *columns, bool with_types);

/* One string. */
void row_put_blob(struct bytes *out, const void *data, size_t size);
struct cursor row_take_blob(struct cursor *c);
/* Its bytes up to the first NUL. The caller frees it. */
char *row_blob_text(struct cursor blob);
