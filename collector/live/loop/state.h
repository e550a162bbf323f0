/* What the parts of the collector share. control.c has what other threads call. */
#pragma once

#include "collector/live/collector.h"
#include "collector/live/sampler/cpu_events.h"
#include "collector/live/stacks/stack_queue.h"
#include "collector/pipeline/machine.h"

#define MAX_SLEEP_NS NS_PER_SECOND

struct collector {
	struct sampler *sampler;
	struct inspector *inspector;
	char *refused_note;
	int wake_fd;
	pthread_t thread;
	bool running;
	collector_sink_fn *sink;
	void (*want_tables)(void *context);
	void *sink_context;

	struct rate rate;
	struct branch_sampler branches;
	bool branches_throughout;
	struct run_time sample_time, branch_time;
	_Atomic uint64_t period;
	_Atomic int64_t passed_ns; /* when the rings were last drained */
	_Atomic uint64_t requested_ticket;
	_Atomic int64_t flush_interval_ns, charged_ns;
	atomic_bool stopping;
	struct collector_counters counters;

	/* Collector thread only. Times are monotonic. */
	struct machine machine;
	struct stack_queue stacks;
	uint64_t frequency_hz, served_ticket;
	int64_t asked_ns; /* when the oldest request that is not served was seen, or 0 */
	size_t window_bytes;
	struct id_list detached; /* processes that lost their events in this pass */
	bool told_of_detached;
	bool sink_is_full;
	int64_t window_start_ns, flush_due_ns, tidy_due_ns, sweep_due_ns;
	int64_t wall_offset_ns; /* added to a record's time, gives wall time */
};

/* loop.c: the passes over the rings, and the windows. */
void collector_open(struct collector *collector);
void *collector_loop(void *context);

/* tasks.c: keeps the table of processes true. */
void collector_init_machine(struct collector *collector);
void collector_note_detachment(struct collector *collector, const struct perf_record *exit);
/* Gives events again to the processes that lost theirs in this pass. */
void collector_adopt_detached(struct collector *collector);
void collector_tidy_tasks(struct collector *collector, int64_t now_ns);
void collector_list_running(const void *context, struct id_list *running);
