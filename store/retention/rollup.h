/*
 * Makes old counts coarser in time and by process. No total changes. Only this database's own origins are touched.
 * The windows of different lines are joined, and their chunks stay apart.
 *
 * Each call does a bounded piece of work inside the caller's transaction, and returns 0 once nothing is left.
 */
#pragma once

#include "store/retention/deploys.h"

struct rollup {
	int64_t origin_id;
	int64_t width_ns;  /* of the stretches to make; it divides a day */
	int64_t before_ns; /* only stretches that are over by then, on the age clock */
	/* Windows that end at or after this stay. Past store_first_pending_ns(), evidence may miss some samples. */
	int64_t limit_ns;
	struct deploys deploys; /* borrowed */
};

/* Joins windows of one stretch and sampling rate that no deploy parts. Returns how many fewer there are. */
int64_t store_roll_up(struct store *store, const struct rollup *rollup);

/* A date before which all of our own windows are from before `before_ns` on the age clock. */
int64_t store_date_before(struct store *store, int64_t before_ns);

typedef bool running_fn(int32_t pid, uint64_t start_ticks);
/*
 * Gives the counts of short-lived processes that ended, and were last sampled before a date, to one process for each
 * cgroup, name, user and program. Returns how many it looked at.
 */
int64_t store_fold_processes(struct store *store, int64_t before_ns, running_fn *running);
