/* Arithmetic on the periods of a watch. Where the periods leave room for doubt, it errs towards less watched time. */
#pragma once

#include "common/model/evidence.h"

/* The times asked for. 0 leaves an end open. */
struct time_span {
	int64_t since_ns, until_ns;
	bool limited; /* no more calendar time than `limit_ns` counts */
	int64_t limit_ns;
	bool by_runs;		  /* the waits between the runs of a job count too */
	int64_t divided_until_ns; /* the end of the last share of any build on any host, or 0 */
};

/* Saturates. Neither is negative. */
static inline int64_t time_add(int64_t a, int64_t b)
{
	return (int64_t)count_add((uint64_t)a, (uint64_t)b);
}

/* False for samples, and for the record with which the store says that it has given evidence up. */
static inline bool evidence_is_watch(const struct evidence *record)
{
	return record->source != EVIDENCE_SAMPLES &&
	       !(record->periods.count == 1 && record->periods.items->state == WATCH_FORGOTTEN);
}

/* The part of a period within the span, with the loaded time that must lie in it. Outside the span it is empty. */
struct watch_period watch_period_clip(struct watch_period period, struct time_span span);

/* The record's periods, clipped. One that came before the span has no loaded time, whatever its clock said. */
struct watch_periods watch_periods_within(const struct evidence *record, struct time_span span);

/* Whether the span has enough runs, on enough days, for `by_runs`. */
bool runs_are_regular(const struct evidence_list *evidence, struct time_span span);

int64_t end_of_shares(const struct evidence_list *evidence, struct time_span span);

/* Of a function that was armed throughout. */
struct watch_time {
	int64_t calendar_ns; /* in which at least one host watched */
	int64_t summed_ns;
	uint64_t runs;
	int64_t in_shares_ns; /* part of the sum */
};

/* Sorts the periods, which are clipped. */
struct watch_time watch_time_in(struct watch_periods *periods);
/* `builds`, unless NULL, says whose records count. O(n log n) in their periods. */
struct watch_time watch_time_of(const struct evidence_list *evidence, const bool *builds, struct time_span span);
