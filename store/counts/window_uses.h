/* What `diff` asks of the counts besides profiles. read.c answers it. */
#pragma once

#include "store/store.h"

struct store_filter;

/* The IP samples that a filter finds in one window. */
struct window_use {
	int64_t origin_id, start_ns, end_ns, gap_ns;
	int64_t started_ns; /* of their oldest process; 0 if unknown. Folded ones count as started with the window */
	int64_t previous_end_ns; /* of the origin's last window in the second before, whatever it holds; or 0 */
	double seconds, weight;
};

DEFINE_VEC(window_uses, struct window_use)

/* By origin, and then in order of time. */
struct window_uses store_read_window_uses(struct store *store, const struct store_filter *filter);
/* The processes under the filter that have counts in its binary, or whose program it is. */
struct row_ids store_find_users_of_binary(struct store *store, const struct store_filter *filter);
