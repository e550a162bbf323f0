#include "common/model/window/hop_table.h"

#include "common/base/radix_sort.h"

#define FIRST_SIZE 128
/* While it fits in the cache, a collision costs more than the room that avoids it. */
#define SPARSE_SIZE 16384

void hop_table_grow(struct hop_table *table)
{
	struct hop_table grown = { .size = MAX(2 * table->size, FIRST_SIZE),
				   .used = table->used,
				   .total = table->total };

	grown.slots = xcalloc(grown.size, sizeof(*grown.slots));
	grown.limit = grown.size / (grown.size <= SPARSE_SIZE ? 4 : 2);
	grown.shift = 64 - (unsigned)__builtin_ctzll(grown.size);
	for (size_t i = 0; i < table->size; i++) {
		const struct hop *hop = &table->slots[i];

		if (!hop->count)
			continue;

		size_t at = hop_table_home(&grown, hop->ends, hop->rest);
		while (grown.slots[at].count)
			at = (at + 1) & (grown.size - 1);
		grown.slots[at] = *hop;
	}
	free(table->slots);
	*table = grown;
}

void hop_table_pack(struct hop_table *table)
{
	/* Without a branch, since no predictor can foresee which slots are free. */
	for (size_t from = 0, to = 0; to < table->used; from++) {
		const struct hop hop = table->slots[from];

		table->slots[from].count = 0;
		table->slots[to] = hop;
		to += hop.count != 0;
	}
	table->limit = table->used;
}

static inline uint64_t branch_key(const void *hop)
{
	return hop_key(hop, false);
}

static inline uint64_t range_key(const void *hop)
{
	return hop_key(hop, true);
}

/* The free half of the table is the spare room. */
void hop_table_sort(struct hop_table *table, bool by_range)
{
	const size_t count = table->used;

	if (!count)
		return;
	hop_table_pack(table);
	if (by_range)
		radix_sort(table->slots, table->slots + count, count, sizeof(struct hop), range_key);
	else
		radix_sort(table->slots, table->slots + count, count, sizeof(struct hop), branch_key);
	memset(table->slots + count, 0, count * sizeof(struct hop));
}

void hop_table_clear(struct hop_table *table)
{
	free(table->slots);
	*table = (struct hop_table){ 0 };
}
