/*
 * Deletes what is old or no longer referred to. Each call does a bounded piece of work inside the caller's
 * transaction, and one that finds nothing writes nothing. Times are by the age clock of ages.h.
 */
#pragma once

#include "store/retention/ages.h"

/* The ids of this database's own origins. */
struct row_ids store_own_origins(struct store *store);

/* The partitions that age from `last_ns` or earlier. A day of -1 stands for any, and an origin of 0 for any line. */
struct partition_choice {
	int64_t last_ns, day, origin_id, line;
};

DEFINE_VEC(partition_choices, struct partition_choice)

/* Appends the days that had ended `age_ns` ago, the oldest first. Returns how many. */
int64_t store_list_days(struct store *store, struct store_time now, int64_t age_ns, struct partition_choices *days);
/* The same for each day of each line. With an age of 0, it lists those that go on too. */
int64_t store_list_lines(struct store *store, struct store_time now, int64_t age_ns, struct partition_choices *lines);
/*
 * Drops partitions, each whole, so that merging never takes a part for a newer whole. Keeps those with counts that are
 * not evidence yet, unless these could have become evidence before `overdue`, which may be NULL. Returns how many; adds
 * to *samples.
 */
int64_t store_drop_partitions(struct store *store, const struct partition_choice *choice,
			      const struct store_time *overdue, int64_t *samples);

/* Rows that no counts or evidence refer to, and reports from before `kept_since_ns`. Returns 0 once none is left. */
int64_t store_drop_orphans(struct store *store, int64_t kept_since_ns);

/* Notes since when each binary has had no counts. */
void store_note_unused_binaries(struct store *store, int64_t now_ns);

/* In order of worth. */
enum binary_worth {
	WORTH_NAMES,	/* no evidence */
	WORTH_SAMPLES,	/* evidence from samples only */
	WORTH_COVERAGE, /* watched or instrumented, or with evidence of a program that has such a build */
};

/*
 * Drops the binary of that worth that has been without counts longest, if since before `unused_ns`, with its layout
 * and evidence. Spares those that this process probes. Returns its identity, to be freed, or NULL.
 */
char *store_drop_binary(struct store *store, enum binary_worth worth, int64_t unused_ns, int64_t wall_ns);
