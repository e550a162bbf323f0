/*
 * Adds up chunks of one kind into sorted counts.
 * It holds copies of a bounded number of chunks besides the sum, and takes time linear in their entries.
 */
#pragma once

#include "store/counts/chunk.h"

struct held_chunk {
	size_t size;
	double mean_period;
	int64_t id;
};

/* Zeroes and a kind are an empty sum. */
struct chunk_sum {
	enum count_kind kind;
	VEC(struct held_chunk) held; /* not yet added */
	struct bytes held_bytes;     /* theirs, end to end */
	struct counts sorted;	     /* the sum of what was swept */
	struct count_table table;    /* and of what was hashed */
	int64_t damaged_id;	     /* of a chunk that could not be read, or 0 */
};

/* Copies the chunk. `mean_period` serves if it has no weights. `id` is not 0. */
void chunk_sum_add(struct chunk_sum *sum, struct cursor chunk, double mean_period, int64_t id);
/* Hands over the sum and frees the rest. It is incomplete if `damaged_id` is then set. */
struct counts chunk_sum_finish(struct chunk_sum *sum);
