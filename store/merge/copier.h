/*
 * Copies rows from one database to another, for imports, snapshots and merges. For this folder only.
 * Where both have a row, the greater by some total order stays, so neither repeats nor the order of copying matter.
 * Both databases are inside a transaction. Memory grows only by an entry for each process and window.
 */
#pragma once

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
/*
 * Runs a statement in the target for each row of `select`, and resets that. Its parameters, such as :name, are the
 * row's columns. Those that refer to a parent, such as :binary_id, get our id for it.
 */
void copier_copy_rows(struct copier *copier, sqlite3_stmt *select, const char *text);
void copier_copy_partition(struct copier *copier, int64_t their_id);
/* Makes a failure of the source that of the target. For CLEANUP. */
void copier_finish(struct copier *copier);

/* Unites a record of evidence with ours. */
void copier_copy_record(struct copier *copier, int64_t their_id);
/* `host` is a name, an id, or NULL for any. Unless `all`, only the losses of programs that the target has. */
void copier_copy_losses(struct copier *copier, const char *host, bool all);
