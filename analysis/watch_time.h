/* Arithmetic on the periods of a watch. Where the periods leave room for doubt, it errs towards less watched time. */
#pragma once

#include "common/evidence.h"

/* The times asked for. 0 leaves an end open. */
struct time_span {
	int64_t since_ns, until_ns;
};

/* Saturates. Neither is negative. */
static inline int64_t time_add(int64_t a, int64_t b)
{
	return (int64_t)count_add((uint64_t)a, (uint64_t)b);
}

/* The part of a period within the span, with the loaded time that must lie in it. Outside the span it is empty. */
struct watch_period watch_period_clip(struct watch_period period, struct time_span span);

/* What the armed periods of a record add up to, from one of them on. */
struct watch_total {
	int64_t start_ns;
	int64_t loaded_ns; /* within the span */
	uint64_t starts;   /* at any time: what ran at a start stays executed, whatever the span */
};

DEFINE_VEC(watch_totals, struct watch_total)

struct watch_totals watch_totals_of(const struct evidence *record, struct time_span span);
/* Of the periods that hold for a mark armed at that time. O(log n). */
struct watch_total watch_totals_from(const struct watch_totals *totals, int64_t armed_ns);

/* Of a function that was armed throughout. */
struct watch_time {
	int64_t calendar_ns; /* in which at least one host watched */
	int64_t summed_ns;
};

/* `builds`, unless NULL, says whose records count. O(n log n) in their periods. */
struct watch_time watch_time_of(const struct evidence_list *evidence, const bool *builds, struct time_span span);
