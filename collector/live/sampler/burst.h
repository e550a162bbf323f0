/*
 * When to take branch records. While an event asks for them, the kernel wipes them at every context switch, whatever
 * the rate, and other profilers cannot have them. So they are taken for a small part of the time, at a higher rate.
 * It has no clock and no side effects.
 */
#pragma once

#include "common/base/text/quantity.h"

#define BURST_NS (50 * NS_PER_MS)
/* On average a burst begins once in so many of its lengths, unless the budget spaces them further. */
#define BURST_SPACING 40

/* Set the first field, and zero the rest. */
struct bursts {
	uint64_t seed;
	unsigned doublings; /* of the spacing */
};

/* The time that a burst stands for, in its own lengths. */
static inline uint64_t bursts_spacing(const struct bursts *bursts)
{
	return (uint64_t)BURST_SPACING << bursts->doublings;
}

/* The rate within a burst: enough to make up for the pauses, within reason. `limit_hz` is the kernel's. */
uint64_t burst_frequency(uint64_t frequency_hz, uint64_t limit_hz);
/* The rate of stacks during a boost or a recording. */
uint64_t throughout_frequency(uint64_t frequency_hz, uint64_t limit_hz, bool by_pid);
/* Spaces bursts that cost as much as the last one so that they fit `budget_cpus`, which may be 0 for no limit. */
void bursts_fit(struct bursts *bursts, int64_t cost_ns, double budget_cpus);
/* From the end of a burst to the next. It varies, so as not to keep step with periodic work. */
int64_t bursts_pause_ns(struct bursts *bursts);
