/*
 * Follows how often an event occurs, so that a fixed period gives about the wanted rate of samples. The kernel's own
 * fitting would change the period at every tick, and keep the tick running on every CPU.
 * It has no clock and no side effects.
 */
#pragma once

#include "common/base/base.h"

/* Set the first field, and zero the rest. */
struct period_fit {
	uint64_t events_per_second; /* on a busy CPU: what the period is chosen for */

	int64_t low_ns;	    /* how long the event has been much rarer than that */
	uint64_t most;	    /* its highest rate in that time */
	unsigned doublings; /* of the wait before a shorter period */
};

/* The state after `elapsed_ns` in which the event occurred `seen` times a second. */
struct period_fit period_fit_step(struct period_fit fit, uint64_t seen, int64_t elapsed_ns);
