/*
 * The sampling rate that should be in force: a boost, else the configured rate as far as the CPU budget allows.
 * Any thread may boost or reconfigure; the collector thread brings it about.
 */
#pragma once

#include <pthread.h>

#include "collector/live/governor.h"
#include "common/base/error.h"

#define BOOST_MAX_NS NS_PER_DAY

struct rate {
	uint64_t opened_hz; /* the sampler goes back to this when a change fails */
	int64_t kernel_ns;  /* what a sample costs the kernel */
	double sample_ns;   /* what a sample is expected to cost, with its share of a call stack */

	pthread_mutex_t lock;
	pthread_cond_t settled;
	struct governor governor;
	uint64_t current_hz, boost_hz, refused_hz, steps_down;
	int64_t boost_end_ns; /* monotonic */
	struct error failure; /* of the last change */
	double use;	      /* in the last period; negative before the first has ended */

	/* Collector thread only: the totals when this period began. */
	int64_t period_start_ns, period_cost_ns;
	double cpus;
};

struct rate_report {
	uint64_t current_hz, configured_hz, steps_down;
	uint64_t limit_hz;	/* 0 unless the budget sets one */
	int64_t boost_until_ns; /* wall time; 0 without a boost */
	double use, budget;	/* as in the rate and its governor */
};

void rate_init(struct rate *rate, uint64_t opened_hz, double stacks_per_sample, bool by_timer);
/* New values lift the budget's limit, and are logged if they do not go together. `budget_ppm` may be 0 for none. */
void rate_configure(struct rate *rate, uint64_t configured_hz, uint64_t budget_ppm);
/* Replaces any boost; a duration of 0 ends it. Wake the collector, then wait. */
int rate_boost(struct rate *rate, uint64_t frequency_hz, int64_t duration_ns, struct error *err);
/* Until the wanted rate is in force, or has been refused. */
int rate_wait(struct rate *rate, struct error *err);
struct rate_report rate_report(struct rate *rate);

/* Collector thread. */
uint64_t rate_wanted(struct rate *rate, int64_t now_ns);
bool rate_is_boosted(struct rate *rate, int64_t now_ns);
/* The budget as a number of CPUs; 0 for none. */
double rate_budget_cpus(struct rate *rate);
/* `failure` may be NULL. It ends the boost. Returns the rate in force. */
uint64_t rate_settle(struct rate *rate, uint64_t wanted_hz, const struct error *failure);
/* Ends a period of the budget. `cpu_ns` and `samples` are totals since the start. */
void rate_account(struct rate *rate, int64_t now_ns, int64_t cpu_ns, uint64_t samples);
