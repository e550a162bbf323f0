/*
 * Counts the tasks that end before their first sample is due.
 *
 * An event that follows processes starts with a whole period in each new task and on each CPU, so at 99 Hz a task of
 * 6 ms is never sampled. While such a target starts tasks, it is therefore sampled at a fine rate, and those samples
 * are thinned to the rate in force. The rest of profd sees only that rate. Collector thread only; O(1) for a record.
 */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "common/base/map.h"

/* All zeroes is one that never wants the fine rate. */
struct short_tasks {
	uint64_t fine_hz;		  /* 0 if it is not used */
	int64_t allowance, max_allowance; /* in fine samples */
	struct map new_threads;		  /* by id: the CPUs on which each has had no sample yet, as bits */
	double position, next_pick;	  /* in periods of the rate in force, from the start of the current one */
	uint64_t random;
	uint64_t thinned; /* samples that the kernel took and that were not passed on */
};

/* The fine rate that goes with the rate in force, or 0 if that needs none. It falls with the CPU budget's rate. */
uint64_t short_tasks_rate(uint64_t frequency_hz, uint64_t configured_hz);
/* The period with which an event's samples will come, or 0 if the kernel varies it. */
uint64_t short_tasks_period(const struct perf_event_attr *attr);

/* The fine events have been opened at this rate, or closed if it is 0. */
void short_tasks_start(struct short_tasks *tasks, uint64_t fine_hz, size_t cpus);
void short_tasks_clear(struct short_tasks *tasks);

/* Whether the fine events should be on, in place of the usual ones. */
static inline bool short_tasks_wanted(const struct short_tasks *tasks)
{
	return tasks->fine_hz && tasks->allowance > 0;
}

/* Takes note of a FORK or an EXIT. */
void short_tasks_follow(struct short_tasks *tasks, const struct perf_record *record);
/* For a sample with a shorter period than `period`: how many samples of that period it stands for, mostly 0. */
unsigned short_tasks_thin(struct short_tasks *tasks, const struct perf_record *sample, int cpu, uint64_t period);
