/*
 * The stored form of sorted counts: for each entry, in ULEB128, the distance from the entry before, for a range or
 * branch the signed distance to its other end, the count, and for a branch its mispredictions.
 * Where the entries differ in their mean period, each has a 0 and its weight before its count. Otherwise the period
 * that is stored beside the chunk tells their weights.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/model/profile.h"

/*
 * Two further kinds are coded like IP samples, and queries of counts pass over them. One lists the offsets in a binary
 * that were frames of a stack, as evidence that they ran. For the other see store/stacks/trie.h.
 */
#define CHUNK_FRAMES ((enum count_kind)16)
#define CHUNK_STACKS ((enum count_kind)17)

static inline uint64_t chunk_round_period(double weight)
{
	return weight + 0.5 < (double)COUNT_MAX ? (uint64_t)(weight + 0.5) : COUNT_MAX;
}

/* An entry's count, and its weight or 0. */
static inline uint64_t chunk_take_count(struct cursor *chunk, double *ret_weight)
{
	uint64_t count = cursor_uleb(chunk), weight = 0;

	if (!count) {
		weight = cursor_uleb(chunk);
		count = cursor_uleb(chunk);
		chunk->bad |= !weight || weight > COUNT_MAX;
	}
	chunk->bad |= !count || count > COUNT_MAX;
	*ret_weight = (double)(int64_t)weight;
	return count;
}

/* `counts` is normalized. */
void chunk_encode(enum count_kind kind, const struct counts *counts, struct bytes *out);

/* Encodes counts of one period as they come, in order. Set the first two fields, and leave the rest zero. */
struct chunk_encoder {
	enum count_kind kind;
	struct bytes *out;
	struct count last;
	uint64_t previous, total;
};

/* `context` is the encoder. A pair may come several times in a row. */
void chunk_encoder_add(void *context, const struct count *count);
/* Returns the sum of the counts. */
uint64_t chunk_encoder_finish(struct chunk_encoder *encoder);

/*
 * Splits counts by their mean period, and returns the next part, normalized. Begin with *next at 0, which puts `counts`
 * in another order, and go on while it is below their number.
 */
struct counts chunk_take_alike(struct counts *counts, size_t *next);

/* Steps a zeroed `entry` through a chunk. False at its end, where the cursor is bad if the bytes were no chunk. */
bool chunk_next(enum count_kind kind, struct cursor *chunk, struct count *entry);
/* The same with weights. Here and below, a chunk's mean period serves if it has no weights of its own. */
bool chunk_next_weighted(enum count_kind kind, struct cursor *chunk, double mean_period, struct count *entry);
/* The sum of its counts, or 0 if the bytes are no chunk. */
uint64_t chunk_total(enum count_kind kind, struct cursor chunk);
/* Appends its entries, with weights. False if the bytes are no chunk. */
bool chunk_unpack(enum count_kind kind, struct cursor chunk, double mean_period, struct counts *out);
/* Adds a chunk to a table. False if the bytes are no chunk. */
bool chunk_add_to(enum count_kind kind, struct cursor chunk, double mean_period, struct count_table *table);
/* Appends the sum of two chunks, without unpacking them. False if either is no chunk. */
bool chunk_merge(enum count_kind kind, struct cursor left, double left_period, struct cursor right, double right_period,
		 struct bytes *out);
