/*
 * The stored counts as evidence: those that no record has taken in yet.
 *
 * Each partition of counts names the `run` whose record they go into. The windows of a run are in order of time,
 * whatever the clock does (store/counts/lines.h), so the record's version is the end of the last one that it has. A
 * roll-up moves counts into a window that ends later, and notes that end in the partition's `distilled_ns`.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/model/profile.h"
#include "store/counts/read.h"
#include "store/evidence/records.h"

/* A chunk, and the window in which its addresses were seen. */
struct sighting {
	int64_t start_ns, end_ns;
	enum count_kind kind; /* or CHUNK_FRAMES */
	struct cursor chunk;
};

/* A run of samples that has such counts. */
struct sighted_run {
	struct evidence_key key;
	int64_t end_ns; /* of its last window, which will be the version of its record */
};

DEFINE_VEC(sighted_runs, struct sighted_run)

/* `host` is a name, an id or NULL. */
struct sighted_runs store_list_sighted_runs(struct store *store, int64_t binary_id, const char *host);
/* `visit` returns false if the chunk is damaged. What it is given lasts until it returns. */
void store_walk_sightings(struct store *store, const struct evidence_key *run,
			  bool (*visit)(void *context, const struct sighting *sighting), void *context);
/* Stores a record of samples that has taken in its windows up to `end_ns`. */
void store_put_sample_marks(struct store *store, const struct evidence_key *key, const struct marks *marks,
			    int64_t end_ns);

/* The ids of the identified files that have such counts. */
struct row_ids store_sighted_binaries(struct store *store);
/*
 * The end of the origin's first window that has counts which are not evidence yet, or INT64_MAX. It leaves out the
 * binaries with an unreadable function table, so that they do not hold up the others.
 */
int64_t store_first_pending_ns(struct store *store, int64_t origin_id);
/* The same for one partition, whatever its function table. */
int64_t store_partition_pending_ns(struct store *store, int64_t partition_id);
/*
 * Before a partition is deleted with counts that are not evidence yet. The binary's other counts go on in a new run,
 * since a later version of the old one would lack what a snapshot of today has.
 */
void store_break_run(struct store *store, int64_t partition_id);

/* Notes the binaries whose function table does not decode, in place of those noted before. Logs the new ones. */
void store_note_unreadable(struct store *store, const struct row_ids *ids);
/* Only their paths and build-ids. */
struct binary_matches store_list_unreadable(struct store *store);
