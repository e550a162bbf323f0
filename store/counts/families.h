/*
 * Finds the rows of a process and of its descendants. Each row names its ancestors by PID and start time, so they need
 * no rows of their own, and a later owner of a PID is never taken for them.
 */
#pragma once

#include "common/model/selector.h"
#include "store/store.h"

struct family {
	uint64_t start_ticks; /* of the process that heads it */
	uint64_t hosts;	      /* that have had a process with its PID */
	bool has_descendants;
};

/* Appends the rows of the latest process with this PID to `ids`. False if there are none. `host` may be NULL. */
bool store_find_family(struct store *store, int64_t pid, const char *host, bool with_descendants, struct row_ids *ids,
		       struct family *ret);
/* Of those rows, the one that was sampled last; with `busiest`, among the rows of the most sampled program. */
int64_t store_leading_process(struct store *store, const struct row_ids *ids, bool busiest);
/* The rows in or below any of the selector's cgroups. `among` may be NULL for all rows. */
struct row_ids store_find_in_cgroups(struct store *store, const struct selector *selector, const struct row_ids *among);
/* The rows in the chosen containers, likewise. */
struct row_ids store_find_in_containers(struct store *store, const struct container_choice *choice,
					const struct row_ids *among);
