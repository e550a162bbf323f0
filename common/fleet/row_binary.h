/*
 * ClickHouse's RowBinary format: columns follow each other with nothing between them or between rows. Integers are
 * little-endian; a string or an array begins with its length in ULEB128. Read integers with cursor_u8() and its kin.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

/* An integer of 1, 2, 4 or 8 bytes, signed or not. A Date is 2 bytes of days since 1970. */
static inline void row_put_uint(struct bytes *out, uint64_t value, size_t size)
{
	bytes_append(out, &value, size);
}

static inline void row_put_blob(struct bytes *out, const void *data, size_t size)
{
	bytes_append_uleb(out, size);
	bytes_append(out, data, size);
}

/* NULL gives the empty string. */
static inline void row_put_text(struct bytes *out, const char *text)
{
	row_put_blob(out, text, text ? strlen(text) : 0);
}

/* An array of one integer member of each item of a vector, as `size` bytes each. */
#define row_put_column(out, vec, member, size)                                                                         \
	do {                                                                                                           \
		bytes_append_uleb(out, (vec)->count);                                                                  \
		vec_each(item_, vec)                                                                                   \
			row_put_uint(out, (uint64_t)item_->member, size);                                              \
	} while (0)

/* A cursor over the elements of an array of `size`-byte integers, which are `left / size` many. Empty if `c` is bad. */
static inline struct cursor row_take_array(struct cursor *c, size_t size)
{
	uint64_t count = cursor_uleb(c);
	const void *start = cursor_take(c, count, size);

	return cursor_over(start, start ? count * size : 0);
}

/* A cursor over the bytes of a string. */
static inline struct cursor row_take_blob(struct cursor *c)
{
	return row_take_array(c, 1);
}

/* A string up to its first NUL, or "" if `c` is bad. The caller frees it. */
static inline char *row_take_text(struct cursor *c)
{
	struct cursor text = row_take_blob(c);

	return xstrndup(text.pos ? (const char *)text.pos : "", text.left);
}

/* The length of an array of strings or arrays. It is never more than the bytes that are left. */
static inline size_t row_take_count(struct cursor *c)
{
	uint64_t count = cursor_uleb(c);

	c->bad |= count > c->left;
	return c->bad ? 0 : count;
}
