/* How a selection's counts lie in time. */
#pragma once

#include "store/counts/read.h"

/* What a filter finds in one window. */
struct window_use {
	int64_t id, origin_id, start_ns, end_ns, gap_ns, frequency_hz;
	int64_t started_ns;	  /* of the oldest process; 0 if unknown. Folded ones count as young */
	int64_t previous_end_ns;  /* of the origin's last window with any counts in the second before; or 0 */
	double first_ns, last_ns; /* the part with counts, which is less than the window only after a roll-up */
	double seconds;		  /* with counts */
	double samples, weight;	  /* of the IP samples */
	double idle_before, idle_within, idle_after; /* seconds, from store_find_idle_time() */
};

/* By origin, and then in order of time. */
struct window_uses {
	VEC_FIELDS(struct window_use);
	struct row_ids runs; /* the starts of profd that took the counts */
};

void window_uses_clear(struct window_uses *uses);

struct window_uses store_read_window_uses(struct store *store, const struct store_filter *filter);
/* What store_read_period() gives, from windows that have been read. */
struct sampled_period store_sum_period(struct store *store, const struct store_filter *filter,
				       const struct window_uses *uses);
