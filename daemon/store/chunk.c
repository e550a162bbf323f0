#include "daemon/store/chunk.h"

static bool has_two_ends(enum count_kind kind)
{
	return kind == COUNT_RANGE || kind == COUNT_BRANCH;
}

void chunk_encode(enum count_kind kind, const struct counts *counts, struct bytes *out)
{
	uint64_t previous = 0;

	vec_each(entry, counts) {
		uint64_t distance = entry->to - entry->from;

		bytes_append_uleb(out, entry->from - previous);
		if (has_two_ends(kind))
			bytes_append_uleb(out, distance << 1 ^ -(distance >> 63));
		bytes_append_uleb(out, entry->count);
		if (kind == COUNT_BRANCH)
			bytes_append_uleb(out, entry->mispredicts);
		previous = entry->from;
	}
}

bool chunk_next(enum count_kind kind, struct cursor *chunk, struct count *entry)
{
	if (!chunk->left || chunk->bad)
		return false;
	entry->from += cursor_uleb(chunk);
	if (has_two_ends(kind)) {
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
	for (struct count entry = { 0 }; chunk_next(kind, &chunk, &entry);) {
		entry.weight = (double)entry.count * mean_period;
		count_table_add(table, &entry);
	}
	return !chunk.bad;
}
