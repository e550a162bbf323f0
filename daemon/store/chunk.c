#include "daemon/store/chunk.h"

static void append_entry(enum count_kind kind, const struct count *entry, uint64_t *previous, struct bytes *out)
{
	uint64_t distance = entry->to - entry->from;

	bytes_append_uleb(out, entry->from - *previous);
	if (chunk_has_pairs(kind))
		bytes_append_uleb(out, distance << 1 ^ -(distance >> 63));
	bytes_append_uleb(out, entry->count);
	if (kind == COUNT_BRANCH)
		bytes_append_uleb(out, entry->mispredicts);
	*previous = entry->from;
}

void chunk_encode(enum count_kind kind, const struct counts *counts, struct bytes *out)
{
	uint64_t previous = 0;

	vec_each(entry, counts)
		append_entry(kind, entry, &previous, out);
}

bool chunk_next(enum count_kind kind, struct cursor *chunk, struct count *entry)
{
	if (!chunk->left || chunk->bad)
		return false;
	entry->from += cursor_uleb(chunk);
	if (chunk_has_pairs(kind)) {
		uint64_t zigzag = cursor_uleb(chunk);

		entry->to = entry->from + (zigzag >> 1 ^ -(zigzag & 1));
	}
	entry->count = cursor_uleb(chunk);
	if (kind == COUNT_BRANCH)
		entry->mispredicts = cursor_uleb(chunk);
	chunk->bad |= !entry->count || entry->count > COUNT_MAX || entry->mispredicts > COUNT_MAX;
	return !chunk->bad;
}

bool chunk_add_to(enum count_kind kind, struct cursor chunk, double mean_period, struct count_table *table)
{
	struct count batch[32], entry = { 0 };

	/* A fleet's table is far larger than the CPU's cache, so a batch of lookups waits for memory together. */
	for (size_t count = ARRAY_SIZE(batch); count == ARRAY_SIZE(batch);) {
		for (count = 0; count < ARRAY_SIZE(batch) && chunk_next(kind, &chunk, &entry); count++) {
			entry.weight = (double)entry.count * mean_period;
			batch[count] = entry;
			if (table->entries.count)
				count_table_prefetch(table, count_hash(entry.from, entry.to));
		}
		for (size_t i = 0; i < count && table->entries.count; i++)
			count_table_guess(table, count_hash(batch[i].from, batch[i].to));
		for (size_t i = 0; i < count; i++)
			count_table_add(table, &batch[i]);
	}
	return !chunk.bad;
}

bool chunk_merge(enum count_kind kind, struct cursor left, struct cursor right, struct bytes *out)
{
	struct count a = { 0 }, b = { 0 };
	bool has_a = chunk_next(kind, &left, &a), has_b = chunk_next(kind, &right, &b);
	uint64_t previous = 0;

	while (has_a || has_b) {
		int order = has_a != has_b     ? has_b - has_a
			    : a.from != b.from ? COMPARE(a.from, b.from)
					       : COMPARE(a.to, b.to);
		struct count sum = order <= 0 ? a : b;

		if (order == 0) {
			sum.count = count_add(a.count, b.count);
			sum.mispredicts = count_add(a.mispredicts, b.mispredicts);
		}
		append_entry(kind, &sum, &previous, out);
		if (order <= 0)
			has_a = chunk_next(kind, &left, &a);
		if (order >= 0)
			has_b = chunk_next(kind, &right, &b);
	}
	return !left.bad && !right.bad;
}
