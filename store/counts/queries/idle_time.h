/* The time in which a selection was being sampled and did nothing. Rates that left it out could never rise with load.
 */
#pragma once

#include "store/counts/queries/window_uses.h"

enum idle_rule {
	/* From the selection's first process to its last counts, or to the end of the filter's period if it has one. */
	IDLE_IN_PERIOD,
	/* Only while a process waits that runs again, since in other pauses something else may have done its work. */
	IDLE_IN_PROCESSES,
};

/* Fills in the idle times of the windows that were read with this filter, and takes off the time before its birth. */
void store_find_idle_time(struct store *store, const struct store_filter *filter, enum idle_rule rule,
			  struct window_uses *uses);
