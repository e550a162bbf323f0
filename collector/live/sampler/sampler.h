/*
 * The perf events and their rings. Each CPU has one ring for samples and perhaps one each for call stacks and
 * branch stacks, which wake us when half full, and one for changes to processes, which wakes us at once so that
 * short-lived files can be opened in time. Collector thread only, once it runs.
 */
#pragma once

#include "collector/live/pmu/plan.h"
#include "collector/live/sampler/event_totals.h"
#include "collector/live/sampler/ring_set.h"
#include "collector/live/sampler/stack_events.h"
#include "collector/live/sampler/target.h"

/* Either PIDs or cgroups. Neither means the whole host. */
struct sampling_config {
	struct id_list pids;
	struct strings cgroups; /* directories, or paths as /proc/PID/cgroup shows them */
	char *event;		/* NULL for the best one */
	uint64_t frequency_hz;
	uint64_t cpu_budget_ppm; /* millionths of the host's CPUs; 0 for none */
	unsigned branches;	 /* an enum branch_policy */
	bool recording;		 /* branch records are taken throughout, and call stacks wait longer for their tables */
	unsigned stacks;	 /* an enum stack_policy */
	unsigned enabled;	 /* 0 to follow processes and their mappings, but take no samples */
	uint64_t ring_bytes;	 /* 0 to suit the rate */
};

struct sampler;

/* Sampling has begun when this returns. */
int sampler_new(const struct sampling_config *config, struct sampler **ret, struct error *err);
void sampler_free(struct sampler *sampler);

/*
 * Delivers every record up to now in time order: lost samples as RECORD_LOST, lost changes as RECORD_GAP. A sample
 * that has a branch stack is from another event, and its address is not to be counted. Samples with a call stack go
 * to `deliver_call_stack`.
 */
void sampler_drain(struct sampler *sampler, void (*deliver)(void *context, const struct perf_record *record),
		   void (*deliver_call_stack)(void *context, const struct perf_record *record), void *context);
/* `descendants` are the processes that a target of PIDs has started. A failure goes back to the configured rate. */
int sampler_set_frequency(struct sampler *sampler, uint64_t frequency_hz, const struct id_list *descendants,
			  struct error *err);
/* Whether a hardware event occurs so much more or less often now that sampler_set_frequency() should be called. */
bool sampler_needs_new_period(struct sampler *sampler, int64_t now_ns);
/* The fixed period of a hardware event; 0 for a software event. */
uint64_t sampler_period(const struct sampler *sampler);
/* Since the start, over all CPUs. It reads every event. */
void sampler_read_totals(const struct sampler *sampler, struct event_totals *samples, struct event_totals *branches);

/* Opens the events that take branch stacks, switched off. `spare_tickless` leaves out the nohz_full CPUs. */
int sampler_open_branches(struct sampler *sampler, uint64_t frequency_hz, bool spare_tickless,
			  const struct id_list *descendants, struct error *err);
void sampler_close_branches(struct sampler *sampler);

/*
 * Whether a CPU has come online, for the first time or again, and lacks events. The kernel does not say so: this
 * looks at sysfs, about once a second however often it is called, and disturbs no other CPU.
 */
bool sampler_misses_cpus(struct sampler *sampler, int64_t now_ns);
/* Returns how many of those are now sampled. Changes to processes on them were missed. A failure is logged once. */
unsigned sampler_reopen_cpus(struct sampler *sampler, const struct id_list *descendants);
/* Gives events to processes of the target that have none, as after the exec of a setuid program. */
int sampler_adopt(struct sampler *sampler, const struct id_list *pids, struct error *err);
/* No more samples are taken; those in the rings stay. */
void sampler_stop(struct sampler *sampler);
