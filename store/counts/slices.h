/* Cuts the stored windows into slices of time, for a picture of how the counts change. */
#pragma once

#include "store/store.h"

/* The windows that start from `start_ns` to before `next_ns`. Slices of several hosts may overlap in time. */
struct time_slice {
	int64_t start_ns, next_ns;
	int64_t end_ns; /* the latest end among them */
};

DEFINE_VEC(time_slices, struct time_slice)

/* At most `limit` slices, in order, of the windows that overlap a period. Each window is in exactly one. */
struct time_slices store_read_slices(struct store *store, int64_t since_ns, int64_t until_ns, size_t limit);
