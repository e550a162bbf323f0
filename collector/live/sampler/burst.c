#include "collector/live/sampler/burst.h"

#include "common/base/map.h"

#define MAX_BURST_HZ 4000
/* The rest is left for samples, so that bursts give way before the rate does. */
#define SHARE_OF_BUDGET 0.25
#define MAX_DOUBLINGS 12
/* A new task begins a whole period away from its first stack, and many end within a few milliseconds. */
#define LEAST_TASK_HZ 1000

uint64_t burst_frequency(uint64_t frequency_hz, uint64_t limit_hz)
{
	/* The kernel throttles an event that comes near its limit. */
	return MAX(MIN(frequency_hz * BURST_SPACING, MIN(limit_hz / 2, MAX_BURST_HZ)), frequency_hz);
}

uint64_t throughout_frequency(uint64_t frequency_hz, uint64_t limit_hz, bool by_pid)
{
	return by_pid ? MAX(MIN(burst_frequency(frequency_hz, limit_hz), LEAST_TASK_HZ), frequency_hz) : frequency_hz;
}

void bursts_fit(struct bursts *bursts, int64_t cost_ns, double budget_cpus)
{
	const double allowed_ns = SHARE_OF_BUDGET * budget_cpus * BURST_NS;

	/* One quiet burst says little, so they close up again by one step at a time. */
	bursts->doublings = budget_cpus > 0 && bursts->doublings ? bursts->doublings - 1 : 0;
	while (budget_cpus > 0 && bursts->doublings < MAX_DOUBLINGS &&
	       (double)cost_ns > allowed_ns * (double)bursts_spacing(bursts))
		bursts->doublings++;
}

int64_t bursts_pause_ns(struct bursts *bursts)
{
	const uint64_t mean_ns = (bursts_spacing(bursts) - 1) * BURST_NS;

	return (int64_t)(mean_ns / 2 + hash_word(hash_word(++bursts->seed)) % mean_ns);
}
