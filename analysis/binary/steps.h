/* The numbers in the stored form of a survey: ULEB128, mostly as a zigzag step from a number before. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

static inline void append_step(struct bytes *tables, uint32_t from, uint32_t to)
{
	const uint32_t step = to - from;

	bytes_append_uleb(tables, step << 1 ^ -(step >> 31));
}

static inline uint32_t take_number(struct cursor *c, uint32_t limit)
{
	const uint64_t number = cursor_uleb(c);

	c->bad |= number > limit;
	return c->bad ? 0 : (uint32_t)number;
}

static inline uint32_t take_step(struct cursor *c, uint32_t from)
{
	const uint32_t code = take_number(c, UINT32_MAX);

	return from + (code >> 1 ^ -(code & 1));
}
