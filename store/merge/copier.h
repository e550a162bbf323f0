/*
 * Copies rows from one database to another, for imports, snapshots and merges. For this folder only.
 * Where both have a row, the greater by some total order stays, so neither repeats nor the order of copying matter.
 * Both databases are inside a transaction. Memory grows only by an entry for each process and window.
 */
#pragma once

#include "store/merge/absorbed.h"
#include "store/sql.h"
#include "store/store.h"

/* The rows that others refer to. Each is copied when it is first needed. */
enum parent {
	PARENT_ORIGIN,
	PARENT_EVENT,
	PARENT_BINARY,
	PARENT_PROCESS, /* keeps its program only if that binary was copied before */
	PARENT_WINDOW,
	PARENTS,
};

struct copier {
	struct store *store, *from;
	struct absorbed *sum;
	struct map ids[PARENTS]; /* the source's id to ours */
	struct map rosters;	 /* likewise */
};

/* Our id for one of the source's, or 0 after a failure. */
int64_t copier_id(struct copier *copier, enum parent parent, int64_t their_id);
void copier_copy_partition(struct copier *copier, int64_t their_id);
/* Makes a failure of the source that of the target. For CLEANUP. */
void copier_finish(struct copier *copier);

/* copier_evidence.c */
/* Unites a record of evidence with ours. */
void copier_copy_record(struct copier *copier, int64_t their_id);
/* The losses of the host with that name or id, or of all for NULL. Unless `all`, only those of programs that we have.
 */
void copier_copy_losses(struct copier *copier, const char *host, bool all);
