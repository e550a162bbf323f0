/*
 * DB.reserve, a file that a daemon keeps beside its database. It holds room for stopping and for starting on a full
 * disk. Its first page never goes, and has a note of what could not be stored, which can be rewritten without any free
 * space. That the file exists also shows that there was a database.
 *
 * One thread at a time. A failure costs only what the file is for, so none is reported.
 */
#pragma once

#include "common/model/tally.h"
#include "store/store.h"

#define UNSTORED_BUILDS 256

/* What a daemon knows and its database does not. */
struct unstored {
	uint64_t tallies[TALLIES];
	uint64_t build_count;		 /* over UNSTORED_BUILDS, it stands for every watched build */
	int64_t builds[UNSTORED_BUILDS]; /* the ids of those whose probes have seen something */
};

/* An id of 0 stands for a build that is not stored itself. */
void unstored_add_build(struct unstored *unstored, int64_t binary_id);

/* Makes the file, and takes back its room if there is plenty. */
void reserve_keep(const struct store *store);
/* On a full disk, these give up half of the room and all of it. The first returns whether it did. */
bool reserve_spend_to_stop(const struct store *store);
void reserve_spend_to_start(const struct store *store);
bool reserve_exists(const struct store *store);
void reserve_remove(const struct store *store);

/* Replaces the note. */
void reserve_write_note(const struct store *store, const struct unstored *unstored);
/* All zero if there is none. */
struct unstored reserve_read_note(const struct store *store);

/* Of the file system that holds `path`, or would. UINT64_MAX if it has no size. */
uint64_t disk_free_bytes(const char *path);
