/*
 * Live collection: a thread that drains the rings into windows and hands them on.
 * It waits for nothing but the rings, and wakes once a second while they fill slowly, or every 2 s while they are
 * empty.
 */
#pragma once

#include "collector/live/inspector.h"
#include "collector/live/rate.h"
#include "collector/live/sampler/branch_sampler.h"
#include "collector/live/sampler/run_time.h"
#include "collector/live/stacks/table_shelf.h"
#include "common/model/window/window.h"

struct collector;

/* A closed window, with the newest flush request that it satisfies. */
struct batch {
	struct window *window;
	uint64_t ticket;
	bool last;
};

/* Runs on the collector thread and must not wait. True takes the window over; the last one must be taken. */
typedef bool collector_sink_fn(void *context, const struct batch *batch);

/* Sampling has begun when this returns; the rings hold the samples until collector_start(). */
int collector_new(const struct sampling_config *config, int64_t flush_interval_ns, struct collector **ret,
		  struct error *err);
/* `want_tables` is told that collector_tables() has orders, and must not wait either. */
int collector_start(struct collector *collector, collector_sink_fn *sink, void (*want_tables)(void *context),
		    void *context, struct error *err);
/* Ends sampling and hands on the last window. */
void collector_stop(struct collector *collector);
void collector_free(struct collector *collector);

/* The rest may be called on any thread. */
/* Asks for the window to close now. A batch with at least this ticket holds all that was sampled until now. */
uint64_t collector_request_flush(struct collector *collector);
/* Raises the rate for a time, or with a duration of 0 lowers it again. Returns once that has happened. */
int collector_boost(struct collector *collector, uint64_t frequency_hz, int64_t duration_ns, struct error *err);
/*
 * Takes the frequency, the CPU budget and the flush interval; the rest needs a restart. It does not wait: the rate
 * changes within moments, or after a boost, and a failure then is logged. If this fails, nothing has changed.
 */
int collector_reconfigure(struct collector *collector, const struct sampling_config *config, int64_t flush_interval_ns,
			  struct error *err);
/* Counts what the sink's thread has spent on a window against the CPU budget. */
void collector_charge(struct collector *collector, int64_t cpu_ns);
/* Whether it has drained the rings lately. */
bool collector_is_alive(const struct collector *collector);
struct inspector *collector_inspector(const struct collector *collector);
struct table_shelf *collector_tables(const struct collector *collector);
const struct target *collector_target(const struct collector *collector);
/* False if kernel samples carry no address. */
bool collector_kernel_slide(const struct collector *collector, uint64_t *ret);

/* Since the start. */
struct collector_counters {
	_Atomic uint64_t samples, branch_entries, lost, lost_records, resyncs, cpus_reopened, processes,
		dropped_mappings;
	_Atomic uint64_t stack_hz, call_stacks, complete_call_stacks, lost_call_stacks;
};

/* The pointers are borrowed from the collector. */
struct collector_status {
	const struct pmu_plan *plan; /* read its choices only before collector_start() */
	int32_t exited_pid;	     /* a process of the target that has exited, or 0 */
	const char *refused_note;    /* or NULL */
	struct rate_report rate;
	struct branch_report branches; /* if the plan has them */
	const struct run_time *sample_time, *branch_time;
	uint64_t period; /* 0 unless a hardware counter is sampled */
	bool kernel_names;
	const struct collector_counters *counters;
	uint64_t mappings, dropped_inspections, table_bytes;
};

struct collector_status collector_status(struct collector *collector);
