#include "collector/live/pmu/period_fit.h"

/* Each change closes a window and reopens the events, so a smaller error is not worth it. */
#define TOLERANCE 2
#define FIRST_WAIT_NS (NS_PER_SECOND / 2)
#define MAX_DOUBLINGS 8

/* Too many samples cost the host, so the period rises at once. It falls after a wait that doubles each time. */
struct period_fit period_fit_step(struct period_fit fit, uint64_t seen, int64_t elapsed_ns)
{
	if (seen / TOLERANCE > fit.events_per_second)
		return (struct period_fit){ seen, .doublings = fit.doublings };
	if (seen >= fit.events_per_second / TOLERANCE)
		return (struct period_fit){ fit.events_per_second, .doublings = fit.doublings };
	fit.low_ns += elapsed_ns;
	fit.most = MAX(fit.most, seen);
	if (fit.low_ns < FIRST_WAIT_NS << fit.doublings)
		return fit;
	return (struct period_fit){ MAX(fit.most, 1), .doublings = MIN(fit.doublings + 1, MAX_DOUBLINGS) };
}
