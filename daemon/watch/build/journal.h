/*
 * All that watching has to tell the database. Other threads only make entries, under the monitor's lock, and the writer
 * stores them, so nothing that sets or lifts a probe waits for the disk.
 */
#pragma once

#include <pthread.h>

#include "common/model/seen_starts.h"
#include "daemon/watch/build/ledger.h"
#include "daemon/watch/build/plan.h"
#include "store/evidence/watches.h"

/* A ledger, and the binary that it is of. */
struct account {
	struct ledger ledger;
	VEC(struct introduction *) introductions; /* not stored yet */
	char *path;	   /* if it has no file: then it is of the build that was last watched at this path */
	bool closed;	   /* its owner is done with it, and it is freed once it is stored */
	int64_t binary_id; /* writer thread only; 0 until it is known */
};

enum watch_change_kind {
	WATCH_ADDED,
	WATCH_REMOVED,
	WATCH_CHANGED, /* only its settings */
};

struct watch_change {
	char *path;
	enum watch_change_kind kind;
	struct watch_settings settings;
};

struct journal {
	struct store *store;
	const struct cache *cache;
	int64_t origin_id;

	VEC(struct account *) accounts; /* the oldest first */
	VEC(struct watch_change) changes;
	struct seen_starts *starts; /* NULL unless they outlast this process */
	struct error failure;	    /* of the latest attempt to store it */

	VEC(struct introduction *) uncached; /* writer thread only */
};

void journal_clear(struct journal *journal);

/* `path` is as in the account, and may be NULL. The journal owns the result. */
struct account *journal_open_account(struct journal *journal, const char *path);
/* Has the database remember or forget that the path is watched, and how. */
void journal_note_watch(struct journal *journal, const char *path, enum watch_change_kind kind,
			const struct watch_settings *settings);
bool journal_has_news(const struct journal *journal);
/* Whether watched time was voided since the last call. */
bool journal_take_voided(struct journal *journal);

/* Writer thread. Call it with `lock` held; it lets go of it while it writes. Hits and periods go in one transaction. */
void journal_store(struct journal *journal, pthread_mutex_t *lock);
/* Writer thread, without the lock. Copies the files that were introduced to the cache. */
void journal_fill_cache(struct journal *journal);
