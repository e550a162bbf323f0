/*
 * Counts hops: a taken branch together with the straight-line range after it. One lookup in one cache line thus does
 * for both kinds of count, which are told apart only when the table is read. Offsets have 32 bits.
 * Open addressing, at most half full. All zeroes is an empty one.
 */
#pragma once

#include "common/base/map.h"

/* Bits of hop.rest, above the distance from `to` to the end of the range. */
#define HOP_MISPREDICTED (UINT32_C(1) << 31)
#define HOP_NO_RANGE (UINT32_C(1) << 30)

/* An end in another binary. No offset is this large. */
#define HOP_FOREIGN UINT32_MAX

struct hop {
	uint64_t ends; /* `from` in the upper half, `to` in the lower */
	uint32_t rest;
	uint32_t count; /* 0 in a free slot */
};

struct hop_table {
	struct hop *slots;
	size_t size, used, limit; /* in slots; no more than `limit` are ever used */
	unsigned shift;
	uint64_t total; /* the caller keeps it, and keeps it below 2^32, so that no count overflows */
};

/* The table must have slots. */
static inline uint32_t hop_table_home(const struct hop_table *table, uint64_t ends, uint32_t rest)
{
	return (uint32_t)((ends * UINT64_C(0x9e3779b97f4a7c15) + rest * UINT64_C(0x2545f4914f6cdd1d)) >> table->shift);
}

/* False if the hop is new and the table is at its limit. */
static inline bool hop_table_count(struct hop_table *table, uint32_t home, uint64_t ends, uint32_t rest)
{
	for (size_t at = home;; at = (at + 1) & (table->size - 1)) {
		struct hop *slot = &table->slots[at];

		if (__builtin_expect(slot->ends == ends && slot->rest == rest && slot->count, 1)) {
			slot->count++;
			return true;
		}
		if (slot->count)
			continue;
		if (table->used == table->limit)
			return false;
		table->used++;
		*slot = (struct hop){ ends, rest, 1 };
		return true;
	}
}

/*
 * For reading: these two leave the hops in the first `used` slots. Counts stay right if counting goes on, since no new
 * hop is then taken until the table has grown.
 */
void hop_table_pack(struct hop_table *table);
/* By hop_key(). */
void hop_table_sort(struct hop_table *table, bool by_range);

/* The ends of the branch or of the range: its start in the upper half. That of a range has its length below. */
static inline uint64_t hop_key(const struct hop *hop, bool of_range)
{
	return of_range ? hop->ends << 32 | (hop->rest & ~HOP_MISPREDICTED) : hop->ends;
}

/* Doubles it. */
void hop_table_grow(struct hop_table *table);
void hop_table_clear(struct hop_table *table);
