#include "common/model/window/hop_table.h"

#define FIRST_SIZE 128
/* While it fits in the cache, a collision costs more than the room that avoids it. */
#define SPARSE_SIZE 16384
#define DIGIT_BITS 9
#define DIGIT(key, shift) ((key) >> (shift) & ((1 << DIGIT_BITS) - 1))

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

/* By one digit of the key, keeping the order among equals. */
static void distribute(const struct hop *hops, struct hop *sorted, size_t count, bool by_range, int shift)
{
	uint32_t next[1 << DIGIT_BITS] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[DIGIT(hop_key(&hops[i], by_range), shift)]++;
	for (uint32_t digit = 0, start = 0; digit < ARRAY_SIZE(next); digit++) {
		const uint32_t length = next[digit];

		next[digit] = start;
		start += length;
	}
	for (size_t i = 0; i < count; i++)
		sorted[next[DIGIT(hop_key(&hops[i], by_range), shift)]++] = hops[i];
}

/* The free half of the table is the spare room. */
void hop_table_sort(struct hop_table *table, bool by_range)
{
	const size_t count = table->used;
	uint64_t differing = 0;

	if (!count)
		return;
	hop_table_pack(table);

	struct hop *hops = table->slots, *spare = table->slots + count;
	for (size_t i = 1; i < count; i++)
		differing |= hop_key(&hops[i], by_range) ^ hop_key(&hops[0], by_range);
	while (differing) {
		const int shift = __builtin_ctzll(differing);
		struct hop *sorted = spare;

		distribute(hops, sorted, count, by_range, shift);
		differing &= ~((((uint64_t)1 << DIGIT_BITS) - 1) << shift);
		spare = hops;
		hops = sorted;
	}
	if (hops != table->slots)
		memcpy(table->slots, hops, count * sizeof(*hops));
	memset(table->slots + count, 0, count * sizeof(*hops));
}

void hop_table_clear(struct hop_table *table)
{
	free(table->slots);
	*table = (struct hop_table){ 0 };
}
