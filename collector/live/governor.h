/*
 * Chooses the highest sampling rate that keeps within the CPU budget. It has no clock and no side effects: it is told
 * the use of one period after another, as a share of all the host's CPUs.
 *
 * It cannot oscillate under a steady load: cost grows at most in proportion to the rate, and a rise is taken only if
 * even that would leave room. Under a load that comes and goes, each rise that is undone doubles the wait for the next.
 */
#pragma once

#include "common/base/base.h"

#define GOVERNOR_FLOOR_HZ 10
/* Periods in a row. One-off work, such as reading the host's binaries at the start, is over sooner. */
#define GOVERNOR_PERIODS_OVER 3
#define GOVERNOR_PERIODS_UNDER 6

/* Set the first two fields, and zero the rest. */
struct governor {
	double budget; /* 0 for none */
	uint64_t configured_hz;

	uint64_t limit_hz;    /* 0 while the configured rate is allowed */
	unsigned over, under; /* the length of the present run of periods */
	double least, most;   /* the use in that run */
	unsigned doublings;   /* of the wait before a rise */
	unsigned probation;   /* periods left in which a fall undoes the last rise */
};

static inline uint64_t governor_hz(const struct governor *governor)
{
	return governor->limit_hz ?: governor->configured_hz;
}

/* The state after one more period at governor_hz(). */
struct governor governor_step(struct governor governor, double use);
