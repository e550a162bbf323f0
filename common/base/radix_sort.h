/* A stable sort by a 64-bit key, in linear time, for the places where qsort would take most of the time. */
#pragma once

#include "common/base/base.h"

#define RADIX_MAX_BITS 11
/* Below this, clearing the digits' counters costs more than an insertion sort. */
#define RADIX_MIN_COUNT 64

/* `spare` has room for `count` items, fewer than 2^32. Always inlined, so that `size` and `key` are constants. */
__attribute__((always_inline)) static inline void radix_sort(void *items, void *spare, size_t count, size_t size,
							     uint64_t (*key)(const void *item))
{
	/* Few items need few counters. Large ones go to fewer places at a time, so that those stay in the cache. */
	const uint64_t mask = (1 << (count < 2048 ? 7 : size <= 16 ? RADIX_MAX_BITS : 9)) - 1;
	uint8_t *from = items, *to = spare;
	uint64_t differing = 0;

	if (count < RADIX_MIN_COUNT) {
		for (size_t i = 1; i < count; i++) {
			size_t at = i;

			memcpy(spare, from + i * size, size);
			for (; at && key(from + (at - 1) * size) > key(spare); at--)
				memcpy(from + at * size, from + (at - 1) * size, size);
			memcpy(from + at * size, spare, size);
		}
		return;
	}
	for (size_t i = 1; i < count; i++)
		differing |= key(from + i * size) ^ key(from);
	/* One pass for each digit in which some keys differ, from the lowest. */
	while (differing) {
		const int shift = __builtin_ctzll(differing);
		uint32_t next[1 << RADIX_MAX_BITS];
		uint8_t *emptied = from;

		memset(next, 0, (mask + 1) * sizeof(*next));
		for (size_t i = 0; i < count; i++)
			next[key(from + i * size) >> shift & mask]++;
		for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
			const uint32_t length = next[digit];

			next[digit] = start;
			start += length;
		}
		for (size_t i = 0; i < count; i++)
			memcpy(to + next[key(from + i * size) >> shift & mask]++ * size, from + i * size, size);
		differing &= ~(mask << shift);
		from = to;
		to = emptied;
	}
	if (from != items)
		memcpy(items, from, count * size);
}
