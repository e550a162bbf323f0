/* What the kernel has counted for sampling events: how often they occurred, and how long they really ran. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/io.h"

/* Events that are read here must ask for this, and may add PERF_FORMAT_LOST. */
#define EVENT_TOTALS_FORMAT (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct event_totals {
	uint64_t count;
	uint64_t enabled_ns; /* in which the event should have run */
	uint64_t running_ns; /* in which it had a counter */
	uint64_t lost;
};

static inline void event_totals_add(struct event_totals *sum, const struct event_totals *more)
{
	sum->count += more->count;
	sum->enabled_ns += more->enabled_ns;
	sum->running_ns += more->running_ns;
	sum->lost += more->lost;
}

/* Adds to `sum`. Each event that is running interrupts its CPU. */
void event_totals_read(const struct fd_list *events, struct event_totals *sum);
/* How often a counting event occurs in a second of work on this thread, at the most. 0 if it cannot be counted. */
uint64_t event_totals_measure(const struct perf_event_attr *attr);
