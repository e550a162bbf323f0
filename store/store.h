/*
 * The SQLite database. All the SQL is in this folder; docs/internals/storage.md describes the tables.
 *
 * Every access lies between store_begin() and store_end(), which also keep other threads out. Inside, the first
 * failure sticks and makes the later calls do nothing, so only store_end() or store_check() needs testing.
 */
#pragma once

#include <pthread.h>

#include "common/base/error.h"
#include "store/modes.h"
#include "store/rows.h"

struct store;

/* The modes that create the file also migrate an old one. The others leave it as it is: see store_old_format(). */
int store_open(const char *path, enum store_mode mode, struct store **ret, struct error *err);
/* An empty database in memory, in which the worker stages what the daemon will take in. */
int store_new_staging(struct store **ret, struct error *err);
int store_save_staging(struct store *staging, int fd, struct error *err);
/*
 * Makes a database in an empty file, of which only a few MiB are in memory at a time. `name` is for messages. The
 * descriptor stays the caller's, here and below, and must outlive the store.
 */
int store_create_in(int fd, const char *name, struct store **ret, struct error *err);
/* Reads such a file, or any other, in the same way. Nothing about it is checked. */
int store_open_descriptor(int fd, const char *name, struct store **ret, struct error *err);

/* The file's format if it is an earlier release's, or 0. Such a file is queried through a migrated copy. */
uint32_t store_old_format(const struct store *store);
/* Overwrites the file `fd` with a copy in today's format. `from` is inside a transaction, and is only read. */
int store_migrate_copy(struct store *from, int fd, struct error *err);
/* Reads that copy in place of the file at `path`, which has `format`. */
int store_open_copy(int fd, const char *path, uint32_t format, struct store **ret, struct error *err);

void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

/* How much a snapshot, a merge or a pull holds. */
struct store_contents {
	int64_t hosts, binaries, samples;
};

/* What an import or a merge has changed. */
struct absorbed {
	uint64_t partitions;	 /* that were new, or newer */
	uint64_t records;	 /* of evidence, likewise */
	uint64_t named_binaries; /* provisional ones whose file is now known */
};

/* Absolute. */
const char *store_path(const struct store *store);

/* Fails if the file was deleted or replaced since it was opened. Writing checks this too. */
int store_check_in_place(const struct store *store, struct error *err);

enum store_access {
	STORE_READ,
	STORE_WRITE
};

/* From now on only `thread` may write, and others can read while it waits for a lock. NULL ends that. */
void store_set_writer(struct store *store, pthread_t thread, store_keeps_waiting_fn *keeps_waiting, void *context);
/* Monotonic: since when every attempt of that thread has met a lock, or 0. Any thread, and it does not wait. */
int64_t store_locked_since_ns(const struct store *store);

void store_begin(struct store *store, enum store_access access);
/* Commits, or after a failure rolls back and reports it. */
int store_end(struct store *store, struct error *err);
int store_check(const struct store *store, struct error *err);
