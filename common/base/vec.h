/*
 * A typed growing array. All zeroes is an empty one. Growth moves the items, so pointers into it last until the next
 * push. The macros evaluate their vector argument more than once.
 */
#pragma once

#include "common/base/base.h"

#define VEC_FIELDS(type)                                                                                               \
	type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
	size_t count, capacity

/* For a member of a struct: VEC(int) numbers; */
#define VEC(type)                                                                                                      \
	struct {                                                                                                       \
		VEC_FIELDS(type);                                                                                      \
	}

/* Defines `struct name` and name##_clear, which suits CLEANUP. */
#define DEFINE_VEC(name, type)                                                                                         \
	struct name {                                                                                                  \
		VEC_FIELDS(type);                                                                                      \
	};                                                                                                             \
	static inline void name##_clear(struct name *vec)                                                              \
	{                                                                                                              \
		vec_clear(vec);                                                                                        \
	}

#define vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

/* Makes room for `extra` more items. */
#define vec_reserve(vec, extra)                                                                                        \
	do {                                                                                                           \
		size_t wanted_ = (vec)->count + (extra);                                                               \
		if (wanted_ > (vec)->capacity || !(vec)->items) {                                                      \
			(vec)->capacity = MAX(wanted_, MAX((vec)->capacity * 2, 4));                                   \
			(vec)->items = xreallocarray((vec)->items, (vec)->capacity, vec_item_size(vec));               \
		}                                                                                                      \
	} while (0)

#define vec_push(vec, ...)                                                                                             \
	do {                                                                                                           \
		__typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                                       \
		vec_reserve(vec, 1);                                                                                   \
		(vec)->items[(vec)->count++] = pushed_;                                                                \
	} while (0)

/* Frees the array, not what its items point to. */
#define vec_clear(vec)                                                                                                 \
	do {                                                                                                           \
		free((vec)->items);                                                                                    \
		(vec)->items = NULL;                                                                                   \
		(vec)->count = (vec)->capacity = 0;                                                                    \
	} while (0)

/* Removes that many items from the front. */
#define vec_drop_first(vec, dropped)                                                                                   \
	do {                                                                                                           \
		size_t dropped_ = (dropped);                                                                           \
		(vec)->count -= dropped_;                                                                              \
		if (dropped_)                                                                                          \
			memmove((vec)->items, (vec)->items + dropped_, (vec)->count * vec_item_size(vec));             \
	} while (0)

#define vec_sort(vec, compare)                                                                                         \
	do {                                                                                                           \
		if ((vec)->count > 1)                                                                                  \
			qsort((vec)->items, (vec)->count, vec_item_size(vec), compare);                                \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* Declares `item`, a pointer to each item in turn. */
#define vec_each(item, vec) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
	for (__typeof__(*(vec)->items) *item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* In a vector sorted by `field`: the index of the first item whose field is above `key`. */
#define vec_upper_bound(vec, field, key)                                                                               \
	({                                                                                                             \
		size_t low_ = 0, high_ = (vec)->count;                                                                 \
		while (low_ < high_) {                                                                                 \
			size_t middle_ = low_ + (high_ - low_) / 2;                                                    \
			if ((vec)->items[middle_].field <= (key))                                                      \
				low_ = middle_ + 1;                                                                    \
			else                                                                                           \
				high_ = middle_;                                                                       \
		}                                                                                                      \
		low_;                                                                                                  \
	})

DEFINE_VEC(bytes, uint8_t)

/* Owns its strings. */
struct strings {
	VEC_FIELDS(char *);
};

static inline void strings_clear(struct strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->items[i]);
	vec_clear(strings);
}

static inline void bytes_append(struct bytes *out, const void *data, size_t size)
{
	vec_reserve(out, size);
	if (size)
		memcpy(out->items + out->count, data, size);
	out->count += size;
}

static inline void bytes_append_uleb(struct bytes *out, uint64_t value)
{
	vec_reserve(out, 10);

	uint8_t *at = out->items + out->count;
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	out->count = (size_t)(at - out->items);
}

/* With leading zeroes up to `min_digits`, which is at most 20. For loops in which printf() would be most of the cost.
 */
static inline void bytes_append_decimal(struct bytes *out, uint64_t value, size_t min_digits)
{
	char digits[20];
	size_t count = 0;

	do {
		digits[count++] = (char)('0' + value % 10);
		value /= 10;
	} while (value || count < min_digits);
	vec_reserve(out, count);

	uint8_t *at = out->items + out->count;
	for (out->count += count; count;)
		*at++ = (uint8_t)digits[--count];
}
