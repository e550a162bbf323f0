#include "collector/live/governor.h"

/* The share of the budget that a change aims at. */
#define AIM 0.7
/* Each change closes a window and reopens the events, so a smaller rise is not worth it. */
#define MIN_RISE 1.2
#define MAX_RISE 2.0
#define MAX_DOUBLINGS 6
#define PROBATION_PERIODS 360

static struct governor with_rate(struct governor governor, uint64_t hz)
{
	governor.limit_hz = hz < governor.configured_hz ? hz : 0;
	governor.over = governor.under = 0;
	return governor;
}

static struct governor step_over(struct governor governor, double use)
{
	governor.least = governor.over ? MIN(governor.least, use) : use;
	governor.under = 0;
	if (++governor.over < GOVERNOR_PERIODS_OVER)
		return governor;

	uint64_t hz = (uint64_t)((double)governor_hz(&governor) * AIM * governor.budget / governor.least);
	if (governor.probation)
		governor.doublings = MIN(governor.doublings + 1, MAX_DOUBLINGS);
	governor.probation = 0;
	return with_rate(governor, MAX(hz, GOVERNOR_FLOOR_HZ));
}

static struct governor step_under(struct governor governor, double use)
{
	double hz = (double)governor_hz(&governor), room = AIM * governor.budget;

	governor.over = 0;
	if (!governor.limit_hz || use * MIN(MIN_RISE, (double)governor.configured_hz / hz) > room) {
		governor.under = 0;
		return governor;
	}
	governor.most = governor.under ? MAX(governor.most, use) : use;
	if (++governor.under < (unsigned)GOVERNOR_PERIODS_UNDER << governor.doublings)
		return governor;
	governor.probation = PROBATION_PERIODS;
	return with_rate(governor,
			 (uint64_t)(hz * (governor.most * MAX_RISE > room ? room / governor.most : MAX_RISE)));
}

struct governor governor_step(struct governor governor, double use)
{
	if (governor.budget <= 0)
		return governor;
	if (governor.probation && !--governor.probation)
		governor.doublings = 0;
	return use > governor.budget ? step_over(governor, use) : step_under(governor, use);
}
