/* The stored values of evidence, and the conditions that several statements share. For this folder only. */
#pragma once

#include "common/model/evidence.h"
#include "store/sql.h"

#define SQL_SAMPLES "0"
#define SQL_PROBES "1"
#define SQL_INSTRUMENTATION "2"
_Static_assert(EVIDENCE_SAMPLES == 0 && EVIDENCE_PROBES == 1 && EVIDENCE_INSTRUMENTATION == 2, "stored values");

#define SQL_ARMED "0"
#define SQL_MARKERS "(1, 6)"
#define SQL_LAST_STATE "14"
_Static_assert(WATCH_ARMED == 0 && WATCH_OFF == 1 && WATCH_ENDED == 6 && WATCH_STATES == 15, "stored values");

/* A record by its key, as the first four values. */
#define THE_RECORD "binary_id = ?1 AND origin_id = ?2 AND source = ?3 AND run = ?4"
#define KEY_VALUES(key)                                                                                                \
	sql_int((key)->binary_id), sql_int((key)->origin_id), sql_int((key)->source), sql_int((key)->run)

/* To read a key: its columns, and the fields for sql_read(). */
#define RECORD_KEY "binary_id, origin_id, source, run"
#define KEY_FIELDS(key) (key).binary_id, (key).origin_id, (key).source, (key).run

/* Of a record: it has contents, which no `--rearm` has taken back. */
#define SQL_STANDS "version > withdrawn"

/* The origins of the host with this name or id, under all its names, so that a rename hides none of its hits. */
#define SQL_ORIGINS_OF(host)                                                                                           \
	"(SELECT id FROM origin WHERE host_id IN (SELECT host_id FROM origin WHERE " host " IN (host_id, host_name)))"

/*
 * Begins a statement with two tables. `named` has each binary's file names without a version, and `family` those that
 * are linked to the binaries `seeds`. A build that was seen under two names links the programs of both, and
 * so does one that was lost, which has a negative id there.
 */
#define SQL_WITH_FAMILY(seeds)                                                                                         \
	"WITH RECURSIVE named AS MATERIALIZED (SELECT DISTINCT binary_id, " SQL_STEM " AS stem FROM binary_path"       \
	" UNION ALL SELECT -min(id) OVER (PARTITION BY identity), stem FROM lost_evidence),"                           \
	" family (stem) AS (SELECT stem FROM named WHERE binary_id IN (" seeds ") UNION SELECT b.stem FROM family"     \
	" JOIN named a USING (stem) JOIN named b ON b.binary_id = a.binary_id)"
#define SQL_FAMILY_BUILDS "(SELECT binary_id FROM named WHERE stem IN family)"

/* Fails the transaction unless `sound`, which it returns. Going on could make a live function look dead. */
static inline bool store_require_sound(struct store *store, bool sound)
{
	if (!sound && !store->failure.code)
		error_format(&store->failure, -EUCLEAN,
			     "coverage evidence in %s is damaged; restore the file from a backup", store->path);
	return sound;
}
