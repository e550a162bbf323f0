/*
 * Address counts of one binary under one event.
 * The collector and the store hold file offsets; layout_translate() turns them into link-time addresses for analysis.
 */
#pragma once

#include "common/base/map.h"
#include "common/base/vec.h"

/* The values are stored. */
enum count_kind {
	COUNT_IP = 0,	     /* an instruction-pointer sample at `from`; `to` is 0 */
	COUNT_RANGE = 1,     /* straight-line code ran from `from` to the instruction at `to` */
	COUNT_BRANCH = 2,    /* a branch from `from` to `to` was taken; either may be ADDRESS_FOREIGN */
	COUNT_STACK_END = 3, /* a branch stack's newest target or oldest source, at `from`; `to` is 0 */
	/* A range that a branch stack implies and that did not run. `to` may be below `from`. Only BOLT counts these.
	 */
	COUNT_FALSE_RANGE = 4,
	COUNT_KINDS,
};

static inline bool count_kind_has_pairs(enum count_kind kind)
{
	return kind == COUNT_RANGE || kind == COUNT_BRANCH || kind == COUNT_FALSE_RANGE;
}

/* The end of a branch that lies outside the binary. */
#define ADDRESS_FOREIGN UINT64_MAX

/* What code belongs to. */
enum binary_kind {
	BINARY_FILE,	  /* an ELF file or the vDSO */
	BINARY_KERNEL,	  /* the kernel with its modules */
	BINARY_ANONYMOUS, /* memory without an ELF file behind it: JIT code. See common/model/jit.h */
	BINARY_UNMAPPED,  /* no known mapping. No addresses are kept */
	BINARY_KINDS,
};

struct count {
	uint64_t from, to;
	uint64_t count;	      /* raw, at most COUNT_MAX */
	uint64_t mispredicts; /* branches only */
	double weight;	      /* the sum of their sampling periods: shares are ratios of weights */
};

DEFINE_VEC(counts, struct count)

static inline void count_merge(struct count *sum, const struct count *count)
{
	sum->count = count_add(sum->count, count->count);
	sum->mispredicts = count_add(sum->mispredicts, count->mispredicts);
	sum->weight += count->weight;
}

static inline double count_mean_period(const struct count *count)
{
	return count->weight / (double)count->count;
}

/* Each kind is sorted by (from, to), with no pair twice and no zero count. */
struct profile {
	struct counts kinds[COUNT_KINDS];
	bool samples_only; /* branch records are stored, but were left out as too brief */
};

/* COUNT_RANGE if there are branch records, which say far more, and else COUNT_IP. */
static inline enum count_kind profile_best_kind(const struct profile *profile)
{
	return profile->kinds[COUNT_RANGE].count ? COUNT_RANGE : COUNT_IP;
}

void profile_clear(struct profile *profile);

/* Sorts by (from, to) and adds up the entries that share a pair. O(n). */
void counts_normalize(struct counts *counts);
uint64_t counts_total(const struct counts *counts);
double counts_weight(const struct counts *counts);

/* Adds counts up by (from, to). All zeroes is an empty table. It allocates only when it doubles. */
struct count_table {
	struct counts entries; /* in order of arrival */
	/*
	 * At most half full, and probed from the start of a group of slots. A slot is 0, or holds 1 + a position in
	 * `entries` in the bits below index_size and the pair's hash in those above, so that a lookup seldom reads an
	 * entry other than its own.
	 */
	uint32_t *index;
	size_t index_size;
};

#define COUNT_GROUP_SLOTS 4

static inline uint32_t count_hash(uint64_t from, uint64_t to)
{
	return (uint32_t)hash_word(from + to * UINT64_C(0x2545f4914f6cdd1d));
}

static inline size_t count_table_home(const struct count_table *table, uint32_t hash)
{
	return hash & (table->index_size - COUNT_GROUP_SLOTS);
}

/*
 * Many lookups can wait for memory together: call count_table_prefetch() for each, then count_table_guess() for each,
 * then look at the entries. The table must not be empty.
 */
static inline void count_table_prefetch(const struct count_table *table, uint32_t hash)
{
	__builtin_prefetch(&table->index[count_table_home(table, hash)]);
}

/* A valid position in `entries`: about 19 times in 20 that of the pair, if it has one. Free of branches. */
static inline uint32_t count_table_guess(const struct count_table *table, uint32_t hash)
{
	const uint32_t mask = (uint32_t)table->index_size - 1;
	uint32_t __attribute__((vector_size(COUNT_GROUP_SLOTS * sizeof(uint32_t)))) group;
	uint64_t halves[2];

	memcpy(&group, &table->index[count_table_home(table, hash)], sizeof(group));
	group &= (__typeof__(group))(((group ^ hash) & ~mask) == 0);
	memcpy(halves, &group, sizeof(halves));

	const uint64_t both = halves[0] | halves[1];
	uint32_t position = ((uint32_t)(both | both >> 32) & mask) - 1;

	position = MIN(position, (uint32_t)table->entries.count - 1);
	__builtin_prefetch(&table->entries.items[position].from);
	__builtin_prefetch(&table->entries.items[position].mispredicts);
	return position;
}

/* NULL if the pair has no entry. */
static inline struct count *count_table_find(const struct count_table *table, uint64_t from, uint64_t to)
{
	if (!table->index)
		return NULL;

	const uint32_t hash = count_hash(from, to), mask = (uint32_t)table->index_size - 1;
	for (size_t at = count_table_home(table, hash); table->index[at]; at = (at + 1) & mask) {
		if ((table->index[at] ^ hash) & ~mask)
			continue;

		struct count *entry = &table->entries.items[(table->index[at] & mask) - 1];
		if (entry->from == from && entry->to == to)
			return entry;
	}
	return NULL;
}

/* A zeroed entry for a pair that has none. Valid until the next insertion. */
struct count *count_table_insert(struct count_table *table, uint64_t from, uint64_t to);
void count_table_add(struct count_table *table, const struct count *count);
/* Hands over the entries, sorted, and leaves the table empty. */
struct counts count_table_finish(struct count_table *table);
void count_table_clear(struct count_table *table);
