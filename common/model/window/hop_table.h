/*
 * Counts hops: a taken branch together with the straight-line range after it. One lookup in one cache line thus does
 * for both kinds of count, which are told apart only when the table is read. Offsets have 32 bits.
 * Open addressing, at most half full. New hops wait in a batch while their slots are fetched, so that the cache misses
 * of a large table overlap instead of adding up. All zeroes is an empty one.
 */
#pragma once

#include "common/base/map.h"

/* Bits of hop.rest, above the distance from `to` to the end of the range. */
#define HOP_MISPREDICTED (UINT32_C(1) << 31)
#define HOP_NO_RANGE (UINT32_C(1) << 30)

/* An end in another binary. No offset is this large. */
#define HOP_FOREIGN UINT32_MAX

/* So many may be added at once. */
#define HOP_RUN_MAX 32

struct hop {
	uint64_t ends; /* `from` in the upper half, `to` in the lower */
	uint32_t rest;
	uint32_t count; /* 0 in a free slot. One that waits has its home here */
};

struct hop_table {
	struct hop *slots; /* those that wait come after them */
	size_t waiting, batch;
	size_t size, used, limit; /* in slots; no more than `limit` are ever used */
	unsigned shift;
	bool is_packed, is_by_range; /* and nothing was counted since */
	uint64_t total;		     /* the caller keeps it below 2^32, so that no count overflows */
};

static inline size_t hop_table_bytes(const struct hop_table *table)
{
	return (table->size + table->batch) * sizeof(struct hop);
}

/* Whether so many more hops would fit if all were new. */
static inline bool hop_table_has_room(const struct hop_table *table, size_t count)
{
	return table->used + table->waiting + count <= table->limit;
}

static inline uint32_t hop_home(unsigned shift, uint64_t ends, uint32_t rest)
{
	return (uint32_t)((ends * UINT64_C(0x9e3779b97f4a7c15) + rest * UINT64_C(0x2545f4914f6cdd1d)) >> shift);
}

/* Counts those that wait, until one is new and the table is at its limit. Returns how many, and forgets the rest. */
size_t hop_table_settle(struct hop_table *table);

/* Where the next run is written. It is apart from the table, so that a loop can keep it in registers. */
struct hop_run {
	struct hop *slots, *hops;
	unsigned shift;
};

/* The table must have slots. */
static inline struct hop_run hop_table_next_run(const struct hop_table *table)
{
	return (struct hop_run){ table->slots, table->slots + table->size + table->waiting, table->shift };
}

static inline void hop_run_put(struct hop_run run, size_t position, uint64_t ends, uint32_t rest)
{
	const uint32_t home = hop_home(run.shift, ends, rest);

	__builtin_prefetch(&run.slots[home], 1);
	run.hops[position] = (struct hop){ ends, rest, home };
}

/* Takes in the run. Returns how many of its hops count, which is all unless there is no room. */
static inline size_t hop_table_add_run(struct hop_table *table, size_t count)
{
	const size_t before = table->waiting;

	table->waiting += count;
	if (!hop_table_has_room(table, 0) || table->waiting + HOP_RUN_MAX > table->batch)
		count = hop_table_settle(table) - before;
	table->total += count;
	return count;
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
