/*
 * Takes branch records with a second event beside the one that samples addresses: in bursts, or throughout a boost or
 * a recording. In between, that event is closed. Collector thread only, but for branch_sampler_report().
 */
#pragma once

#include <pthread.h>

#include "collector/live/sampler/burst.h"
#include "collector/live/sampler/sampler.h"

struct machine;
struct perf_record;

struct branch_demand {
	uint64_t frequency_hz, period; /* of the samples */
	bool throughout;
	double budget_cpus; /* 0 for none */
	uint64_t samples;   /* so far: without new ones there is no burst, so that an idle host sleeps */
};

struct branch_report {
	bool throughout;
	uint64_t bursts, spacing, stacks, partial_stacks, lost_stacks, switches;
	uint64_t kernel_limit_hz; /* only in what branch_sampler_report() returns */
	struct error failure;	  /* of the last start */
};

struct branch_sampler {
	struct sampler *sampler;
	struct bursts bursts;
	bool on;
	struct branch_demand began;	  /* at the last start */
	int64_t due_ns;			  /* of the next start, or the end of a burst; monotonic */
	uint64_t weight;		  /* the period of a stack, with the pause after its burst */
	uint64_t tallied_serial;	  /* the last window that has counted this burst, or 0 */
	uint64_t switches_seen;		  /* the host's count when it was last charged */
	int64_t kernel_ns, burst_cost_ns; /* since the start, and of this burst */
	struct branch_report report;

	pthread_mutex_t lock;
	struct branch_report published;
};

void branch_sampler_init(struct branch_sampler *branches, struct sampler *sampler);
/*
 * Starts or stops the event as is due, and returns the monotonic time of the next step. Drain the rings between two
 * calls. `descendants` is asked for the processes that a target of PIDs has started.
 */
int64_t branch_sampler_step(struct branch_sampler *branches, const struct branch_demand *demand,
			    void (*descendants)(const void *context, struct id_list *pids), const void *context);
/* Until a later step. */
void branch_sampler_stop(struct branch_sampler *branches);
/* Counts a sample's branch stack, under the window's last event. */
void branch_sampler_count(struct branch_sampler *branches, struct machine *machine, const struct perf_record *record);
/* An estimate of what the kernel has spent on stacks, and on context switches while they were taken. */
int64_t branch_sampler_kernel_ns(struct branch_sampler *branches);
struct branch_report branch_sampler_report(struct branch_sampler *branches);
