/*
 * Decoded records that wait for their turn, earliest first. Each is a copy that owns what it points to.
 * Push and pop are O(log n). All zeroes is an empty one. The caller bounds it, by `bytes`.
 */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "common/base/vec.h"

/* A record's time in the upper half, and its place in the file, which settles ties, in the lower. */
typedef unsigned __int128 turn_t;
#define TURN_NEVER (~(turn_t)0)

static inline turn_t turn_of(uint64_t time_ns, uint64_t place)
{
	return (turn_t)time_ns << 64 | place;
}

struct queued_record {
	turn_t turn;
	struct perf_record *record;
	size_t bytes;
};

struct record_queue {
	VEC_FIELDS(struct queued_record);
	size_t bytes;
};

void record_queue_clear(struct record_queue *queue);
void record_queue_push(struct record_queue *queue, turn_t turn, const struct perf_record *record);
/* Frees the first record, items[0]. */
void record_queue_pop(struct record_queue *queue);

static inline turn_t record_queue_first_turn(const struct record_queue *queue)
{
	return queue->count ? queue->items[0].turn : TURN_NEVER;
}
