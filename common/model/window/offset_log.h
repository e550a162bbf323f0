/*
 * Counts single samples by offset. A hash table of a large program's addresses misses the cache at each sample, so the
 * samples are only appended, and sorted into the sums a batch at a time. Adding is O(1) on average. It takes up to 24
 * bytes for each distinct offset, and 32 KiB more. All zeroes is an empty one.
 */
#pragma once

#include "common/base/vec.h"

struct offset_sum {
	uint32_t low, count;
};

struct offset_log {
	VEC(uint32_t) fresh;	     /* lower halves, in order of arrival */
	VEC(struct offset_sum) sums; /* rising */
	uint32_t high;		     /* the upper half that all its offsets share */
	uint32_t summed;	     /* samples in `sums` */
};

/* False if there is no room, or if the offset belongs elsewhere. */
static inline bool offset_log_add(struct offset_log *log, uint64_t offset)
{
	if (log->fresh.count == log->fresh.capacity || offset >> 32 != log->high)
		return false;
	log->fresh.items[log->fresh.count++] = (uint32_t)offset;
	return true;
}

/* Lets the next addition of this offset succeed, unless its upper half differs or a sum could overflow. */
void offset_log_make_room(struct offset_log *log, uint64_t offset);
/* Moves all that is fresh into the sums. */
void offset_log_settle(struct offset_log *log);
size_t offset_log_bytes(const struct offset_log *log);
void offset_log_clear(struct offset_log *log);
