/*
 * What the events that copy call stacks ask of the kernel. They are events of their own, so that their cost and their
 * losses cannot tilt the shares of the IP samples.
 */
#pragma once

#include <linux/perf_event.h>

#include "common/base/base.h"

enum stack_policy {
	STACKS_OFF,
	STACKS_AUTO, /* a fifth as many as there are samples */
	STACKS_ALL,
};

/* The rate of stacks that goes with a rate of samples. 0 if they are off. */
uint64_t stack_events_rate(enum stack_policy policy, uint64_t frequency_hz);
/* The same for the fine rate of short_tasks.h, which may be 0. It is 0 unless it is above the usual one. */
uint64_t stack_events_fine_rate(enum stack_policy policy, uint64_t frequency_hz, uint64_t fine_hz);
/* The size of each CPU's ring. */
size_t stack_events_ring_bytes(enum stack_policy policy, uint64_t stack_hz, size_t cpus);
/* The event that takes stacks beside `sampled`, at the same rate, into a ring of that size. */
struct perf_event_attr stack_events_attr(const struct perf_event_attr *sampled, size_t ring_bytes);
