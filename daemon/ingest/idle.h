/*
 * The time of the windows that held nothing. It is stored only when samples follow, when a report is asked for and at a
 * stop, so that a daemon with nothing to sample leaves the disk alone. Writer thread only.
 */
#pragma once

#include "store/counts/write.h"

/* All zeroes is no time. */
struct idle_time {
	int64_t start_ns, end_ns;
	uint64_t frequency_hz;
};

/* Takes in an empty window. After a step of the clock, it begins anew. */
void idle_time_add(struct idle_time *idle, const struct window *window);
/* Inside a write transaction. */
void idle_time_store(const struct idle_time *idle, struct store *store, const struct window_source *source,
		     const char *event);
