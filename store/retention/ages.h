/*
 * How old things are. A date cannot tell, since the wall clock may be wrong now or may have been wrong then. So the
 * database has a clock of its own, the age clock, and partitions, windows and reports get its reading as `age_from_ns`
 * when a daemon first sees them. Upkeep goes by that alone. The readings mean nothing in another database, and no merge
 * copies them.
 *
 * The age clock runs while a daemon does, and never goes back. Time that only the wall clock shows, as when the
 * host was off, makes the rows from before it older once the wall clock has kept that lead for CLOCK_TRIAL_NS.
 *
 * All of these are called inside a transaction.
 */
#pragma once

#include "store/store.h"

/* Long enough for a wrong date to be noticed after a weekend. */
#define CLOCK_TRIAL_NS (3 * NS_PER_DAY)

/* One moment by both clocks. */
struct store_time {
	int64_t age_ns, wall_ns;
	int64_t ran_ns; /* the running time since the moment before */
};

/* Advances the age clock, in memory only, so that it also runs on a full disk. Call it at least once an hour. */
struct store_time store_tick(struct store *store, int64_t monotonic_ns, int64_t wall_ns);
/* How far the wall clock led at the last tick. Nothing has aged by that time yet. */
int64_t store_uncounted_ns(const struct store *store);
/* If a trial is over, counts the time that passed it. Returns whether one was. */
bool store_end_clock_trial(struct store *store);
/* Gives some of the new rows their `age_from_ns`, and saves the clock with them. Returns 0 once none is left. */
int64_t store_date_arrivals(struct store *store, struct store_time now);
