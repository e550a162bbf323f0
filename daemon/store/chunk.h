/*
 * The stored form of sorted counts: for each entry, in ULEB128, the distance from the entry before, for a range or
 * branch the signed distance to its other end, the count, and for a branch its mispredictions.
 */
#pragma once

#include "common/cursor.h"
#include "common/profile.h"

static inline bool chunk_has_pairs(enum count_kind kind)
{
	return kind == COUNT_RANGE || kind == COUNT_BRANCH;
}

/* `counts` is normalized. Weights are not stored. */
void chunk_encode(enum count_kind kind, const struct counts *counts, struct bytes *out);

/* Steps a zeroed `entry` through a chunk. False at its end, where the cursor is bad if the bytes were no chunk. */
bool chunk_next(enum count_kind kind, struct cursor *chunk, struct count *entry);
/* Adds a chunk to a table, each count weighing `mean_period`. False if the bytes are no chunk. */
bool chunk_add_to(enum count_kind kind, struct cursor chunk, double mean_period, struct count_table *table);
/* Appends the sum of two chunks, without unpacking them. False if either is no chunk. */
bool chunk_merge(enum count_kind kind, struct cursor left, struct cursor right, struct bytes *out);
