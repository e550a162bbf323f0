#include "collector/hop_table.h"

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

void hop_table_clear(struct hop_table *table)
{
	free(table->slots);
	*table = (struct hop_table){ 0 };
}
