/* Turns the stacks of a window into those of binaries, for store/counts/write.c. */
#pragma once

#include "common/model/window/window_stacks.h"
#include "store/store.h"

/* Counts that make one chunk. */
struct stack_part {
	int64_t binary_id;
	int64_t process_id;
	struct count_table counts;
};

DEFINE_VEC(stack_parts, struct stack_part)

/* What a series that has frames turned out to be. */
struct frame_binding {
	int64_t binary_id; /* 0 if its offsets are in no file */
	uint64_t shift;
	int64_t process_id;
};

/*
 * Adds the stacks of one event to the trie of a partition. `bindings` are by position in stacks->series.
 * `ret_stacks` gets the counts by stack_key() of each process, and `ret_frames` the offsets of the frames in each
 * binary. The caller clears their tables.
 */
void store_bind_stacks(struct store *store, int64_t partition_id, const struct window_stacks *stacks, unsigned event,
		       const struct frame_binding *bindings, struct stack_parts *ret_stacks,
		       struct stack_parts *ret_frames);
