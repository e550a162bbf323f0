/*
 * Deletes what is old or no longer referred to. Each call does a bounded piece of work inside the caller's
 * transaction, and one that finds nothing writes nothing.
 */
#pragma once

#include "common/json.h"
#include "daemon/store/store.h"

/* [{id, own}] */
json_t *store_list_origins(struct store *store);

/* The first UTC day that has counts, or INT64_MAX. An import's counts are of the day on which it was added. */
int64_t store_oldest_day(struct store *store);
/*
 * Drops units of that day and earlier ones, each whole, so that merging never takes a part for a newer whole. Keeps
 * those with a window that ends at or after `limit_ns`. An origin of 0 is any. Returns how many; adds to *samples.
 */
int64_t store_drop_units(struct store *store, int64_t origin_id, int64_t day, int64_t limit_ns, int64_t *samples);
/* Drops the oldest window, or import, from before a time. Returns 0 if there is none; adds to *samples. */
int64_t store_drop_oldest_window(struct store *store, int64_t before_ns, int64_t *samples);

/* Rows that no counts or evidence refer to, and reports from before `kept_since_ns`. Returns 0 once none is left. */
int64_t store_drop_orphans(struct store *store, int64_t kept_since_ns);

/* Notes since when each binary has had no counts. */
void store_note_unused_binaries(struct store *store, int64_t now_ns);

/* In order of worth. */
enum binary_worth {
	WORTH_NAMES,	/* no evidence */
	WORTH_SAMPLES,	/* evidence from samples only */
	WORTH_COVERAGE, /* watched, or with evidence from probes or instrumentation */
};

/*
 * Drops the binary of that worth that has been without counts longest, if since before `unused_ns`, with its layout
 * and evidence. Spares those probed since `probed_ns`. Returns its identity, to be freed, or NULL.
 */
char *store_drop_binary(struct store *store, enum binary_worth worth, int64_t unused_ns, int64_t probed_ns);
