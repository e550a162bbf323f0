#include "common/model/profile.h"

#include "common/base/radix_sort.h"

/* Sorting takes room for a copy. A large array goes in blocks, since it may be most of what a query holds. */
#define SORT_BLOCK_MIN 16384
#define SORT_BLOCKS_MAX 8

void profile_clear(struct profile *profile)
{
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		counts_clear(&profile->kinds[kind]);
}

static int count_compare(const void *left, const void *right)
{
	const struct count *a = left, *b = right;

	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

static inline uint64_t from_key(const void *count)
{
	return ((const struct count *)count)->from;
}

static inline uint64_t to_key(const void *count)
{
	return ((const struct count *)count)->to;
}

/* The first `sorted` are in order. The others are sorted a block at a time, and merged into them from the back. */
static void sort_rest(struct count *items, size_t sorted, size_t count)
{
	const size_t most = MIN(count - sorted, MAX(count / SORT_BLOCKS_MAX, SORT_BLOCK_MIN));
	CLEANUP(freep) struct count *block = xreallocarray(NULL, most, sizeof(*block));

	for (size_t end; sorted < count; sorted = end) {
		size_t others = MIN(count - sorted, most);

		end = sorted + others;
		memcpy(block, items + sorted, others * sizeof(*block));
		radix_sort(block, items + sorted, others, sizeof(*block), to_key);
		radix_sort(block, items + sorted, others, sizeof(*block), from_key);
		while (others) {
			struct count *place = &items[sorted + others - 1];

			*place = sorted && count_compare(&items[sorted - 1], &block[others - 1]) > 0 ? items[--sorted]
												     : block[--others];
		}
	}
}

void counts_normalize(struct counts *counts)
{
	struct count *items = counts->items;
	size_t kept = 0;

	while (kept < counts->count && items[kept].count &&
	       (!kept || count_compare(&items[kept - 1], &items[kept]) < 0))
		kept++;

	size_t sorted = MAX(kept, 1);
	while (sorted < counts->count && count_compare(&items[sorted - 1], &items[sorted]) <= 0)
		sorted++;
	if (sorted < counts->count) {
		sort_rest(items, sorted, counts->count);
		kept = 0;
	}
	for (size_t i = kept; i < counts->count; i++) {
		if (kept && count_compare(&items[kept - 1], &items[i]) == 0)
			count_merge(&items[kept - 1], &items[i]);
		else if (items[i].count)
			items[kept++] = items[i];
	}
	counts->count = kept;
}

uint64_t counts_total(const struct counts *counts)
{
	uint64_t total = 0;

	vec_each(entry, counts)
		total = count_add(total, entry->count);
	return total;
}

double counts_weight(const struct counts *counts)
{
	double weight = 0;

	vec_each(entry, counts)
		weight += entry->weight;
	return weight;
}

static void index_entry(struct count_table *table, size_t position)
{
	const struct count *entry = &table->entries.items[position];
	const uint32_t hash = count_hash(entry->from, entry->to), mask = (uint32_t)table->index_size - 1;
	size_t at = count_table_home(table, hash);

	while (table->index[at])
		at = (at + 1) & mask;
	table->index[at] = (hash & ~mask) | ((uint32_t)position + 1);
}

struct count *count_table_insert(struct count_table *table, uint64_t from, uint64_t to)
{
	if (table->entries.count * 2 >= table->index_size) {
		free(table->index);
		table->index_size = MAX(table->index_size * 2, 8);
		table->index = xcalloc(table->index_size, sizeof(*table->index));
		for (size_t i = 0; i < table->entries.count; i++)
			index_entry(table, i);
	}
	vec_push(&table->entries, { .from = from, .to = to });
	index_entry(table, table->entries.count - 1);
	return vec_last(&table->entries);
}

void count_table_add(struct count_table *table, const struct count *count)
{
	struct count *sum = count_table_find(table, count->from, count->to);

	count_merge(sum ? sum : count_table_insert(table, count->from, count->to), count);
}

struct counts count_table_finish(struct count_table *table)
{
	struct counts counts = table->entries;

	free(table->index);
	*table = (struct count_table){ 0 };
	counts_normalize(&counts);
	return counts;
}

void count_table_clear(struct count_table *table)
{
	free(table->index);
	counts_clear(&table->entries);
	*table = (struct count_table){ 0 };
}
