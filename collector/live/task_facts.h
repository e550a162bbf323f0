/*
 * Decides when a sampled process's user and cgroup are read, as the kernel reports a change of neither. They are read
 * at its first sample in each window and when it resumes after a pause, and checked each second while it is busy.
 * Collector thread only.
 */
#pragma once

#include "collector/live/inspector.h"
#include "collector/pipeline/task_table.h"

/* Fewer samples than this are not worth a look at /proc before the next window. */
#define FACTS_BUSY_SAMPLES 10
#define FACTS_PAUSE_NS ((uint64_t)(500 * NS_PER_MS))

/* Asks the inspector to read the user and cgroup now, or to check them if they are known. */
void task_facts_read(struct task *task, struct inspector *inspector);
/* Call it about once a second. */
void task_facts_check(struct task *task, struct inspector *inspector);
/* Starts a stretch, and has its facts read. */
void task_facts_renew(struct task *task, struct inspector *inspector, uint64_t window_serial);

/* Call it before the sample is counted. */
static inline void task_facts_sample(struct task *task, struct inspector *inspector, uint64_t window_serial,
				     uint64_t time_ns)
{
	if (task->facts_serial != window_serial || task->process->outdated ||
	    (task->samples >= FACTS_BUSY_SAMPLES && time_ns > task->sampled_ns + FACTS_PAUSE_NS))
		task_facts_renew(task, inspector, window_serial);
	task->samples++;
	task->sampled_ns = time_ns;
}
