/*
 * Reads foreign bytes, little-endian and unaligned. The first short read sets `bad` for good and later reads give
 * zeroes: decode a whole record, then check once.
 */
#pragma once

#include "common/base/base.h"

struct cursor {
	const uint8_t *pos;
	size_t left;
	bool bad;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .pos = data, .left = size };
}

/* Passes `count` items of `size` bytes and returns the first, or NULL if they are not all there. */
static inline const void *cursor_take(struct cursor *c, uint64_t count, size_t size)
{
	const uint8_t *start = c->pos;
	uint64_t bytes;

	if (c->bad || !start || __builtin_mul_overflow(count, size, &bytes) || bytes > c->left) {
		c->bad = true;
		return NULL;
	}
	c->pos += bytes;
	c->left -= bytes;
	return start;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *c, size_t size)
{
	const void *at = cursor_take(c, 1, size);
	uint64_t value = 0;

	if (at)
		memcpy(&value, at, size);
	return value;
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return (uint8_t)cursor_uint(c, 1);
}

static inline uint16_t cursor_u16(struct cursor *c)
{
	return (uint16_t)cursor_uint(c, 2);
}

static inline uint32_t cursor_u32(struct cursor *c)
{
	return (uint32_t)cursor_uint(c, 4);
}

static inline uint64_t cursor_u64(struct cursor *c)
{
	return cursor_uint(c, 8);
}

/* A value that needs more than 64 bits is bad. */
static inline uint64_t cursor_uleb(struct cursor *c)
{
	uint64_t value = 0;

	if (c->left && !c->bad && c->pos && *c->pos < 0x80) {
		c->left--;
		return *c->pos++;
	}
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(c);

		if (shift == 63 && byte > 1)
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return c->bad ? 0 : value;
	}
	c->bad = true;
	return 0;
}

/* In two's complement. */
static inline uint64_t cursor_sleb(struct cursor *c)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(c);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
	}
	c->bad = true;
	return 0;
}

/* Passes a NUL-terminated string and returns it, or "" if there is no NUL. */
static inline const char *cursor_string(struct cursor *c)
{
	const uint8_t *end = c->bad || !c->left ? NULL : memchr(c->pos, 0, c->left);

	if (!end) {
		c->bad = true;
		return "";
	}
	const char *text = cursor_take(c, (size_t)(end - c->pos) + 1, 1);
	return text ? text : "";
}
