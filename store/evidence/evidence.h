/* Coverage evidence: a record for each binary, origin, source and run. records.h says how they are merged. */
#pragma once

#include "common/model/evidence.h"
#include "store/counts/read.h"
#include "store/evidence/records.h"

/* Adds the record, if there is one, to the list. A roster is read only once for each list. */
void store_pool_evidence(struct store *store, const struct evidence_key *key, struct evidence_list *list);
/* The keys of a binary's records that stand; with a host's name or id, of that host's under any of its names. */
DEFINE_VEC(evidence_keys, struct evidence_key)
struct evidence_keys store_list_evidence(struct store *store, int64_t binary_id, const char *host);

/* What a profile of an instrumented build shows. The periods of the highest version stand. */
void store_put_instrumented(struct store *store, const struct evidence_key *key, const struct evidence *record,
			    int64_t version);

/* For a run of probes. Each makes the record if there is none, and may be repeated. */
/* Unites the marks with those that are stored. The cost grows with the new ones, not with the record. */
void store_add_marks(struct store *store, const struct evidence_key *key, const struct marks *marks);
/*
 * Replaces the period at that position in the run, from 0, and stores its roster and site table if they are new.
 * The site table is not looked at while the bitmaps of that position stay the same.
 */
void store_put_period(struct store *store, const struct evidence_key *key, uint32_t position,
		      const struct watch_period *period);
/* `path` is raw. The first 16 are kept. */
void store_add_copy(struct store *store, const struct evidence_key *key, const char *path);
/*
 * Takes back what this database knows the probes and samples of the origin's host id to have shown of the binary.
 * It goes by what is stored, not by the time. Those runs of probes must not be written again.
 */
void store_restart_evidence(struct store *store, int64_t binary_id, int64_t origin_id, int64_t time_ns);

/*
 * The ids of the binaries that have evidence from probes or instrumentation, the latest first. Of the
 * filter, only the host and the end of the period count.
 */
struct row_ids store_observed_binaries(struct store *store, const struct store_filter *filter);

struct related_binary {
	int64_t id;
	bool same_path;
};

DEFINE_ROWS(related_binaries, struct related_binary)

/*
 * The other binaries that have had one of its paths, or file names but for a version. Both
 * relations pass through builds that were seen at several paths.
 */
struct related_binaries store_related_binaries(struct store *store, int64_t binary_id);
/* Adds those binaries, and the given ones, to a set of ids.  */
void store_add_related(struct store *store, const struct row_ids *ids, struct map *set);
