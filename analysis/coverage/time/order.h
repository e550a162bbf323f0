/* Where a host's clock went back, works out dates from the order in which things were recorded. */
#pragma once

#include "analysis/coverage/time/periods.h"

/* What the runs of one host say of its dates beyond a horizon. */
struct clock_return {
	int64_t ahead_ns;   /* the latest of those dates, or 0 */
	int64_t resumed_ns; /* a date before the horizon that came after them all, or 0 if none is known to */
};

/* The records are those of one host. */
struct clock_return clock_return_of(const struct evidence *first, const struct evidence *end, int64_t horizon_ns);
/*
 * If the clock went back before `run` began, the latest date within the horizon in the runs that were over by then.
 * Otherwise 0. Only then does it read them all.
 */
int64_t date_before_run(const struct evidence *first, const struct evidence *end, const struct evidence *run,
			int64_t horizon_ns);
