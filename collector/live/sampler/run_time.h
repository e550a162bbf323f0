/*
 * How long a hardware event really ran. The kernel takes it off its counter, without a word, while other events need
 * them all. The collector thread updates it, and any thread may read the atomic fields.
 */
#pragma once

#include "collector/live/sampler/event_totals.h"

/* Begin with all zeros. */
struct run_time {
	_Atomic uint64_t enabled_ns, running_ns; /* since the start, over all CPUs */
	_Atomic double recent_missed;		 /* the share of the last stretch in which it had no counter */

	struct event_totals stretch_start;
	bool starved;
};

/* Logs when the event begins and ceases to go short of a counter. */
void run_time_update(struct run_time *time, const struct event_totals *totals, const char *event);
