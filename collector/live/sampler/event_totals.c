#include "collector/live/sampler/event_totals.h"

#include "collector/live/sampler/target.h"

/* A hypervisor may take the CPU away during one of them. */
#define TRIALS 3
#define TRIAL_ROUNDS 500000

void event_totals_read(const struct fd_list *events, struct event_totals *sum)
{
	vec_each(fd, events) {
		struct event_totals one = { 0 };

		if (read(*fd, &one, sizeof(one)) > 0)
			event_totals_add(sum, &one);
	}
}

uint64_t event_totals_measure(const struct perf_event_attr *attr)
{
	struct perf_event_attr counting = *attr;
	struct event_totals before = { 0 }, after = { 0 };
	double most = 0;

	counting.read_format = EVENT_TOTALS_FORMAT;

	CLEANUP(closep) int fd = perf_open(&counting, 0, -1, 0);
	for (int trial = 0; fd >= 0 && trial < TRIALS; trial++, before = after) {
		for (volatile int round = 0; round < TRIAL_ROUNDS; round++)
			continue;
		if (read(fd, &after, sizeof(after)) > 0 && after.running_ns > before.running_ns)
			most = MAX(most, (double)(after.count - before.count) /
						 (double)(after.running_ns - before.running_ns));
	}
	return (uint64_t)(most * NS_PER_SECOND);
}
