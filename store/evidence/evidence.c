#include "store/evidence/evidence.h"

#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "store/catalog.h"
#include "store/counts/lines.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sightings.h"
#include "store/evidence/sql.h"

void store_pool_evidence(struct store *store, const struct evidence_key *key, struct evidence_list *list)
{
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };

	if (store_read_record(store, key, &record) && record.version)
		store_pool_record(store, key, &record, list);
}

struct evidence_keys store_list_evidence(struct store *store, int64_t binary_id, const char *host)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT " RECORD_KEY " FROM evidence WHERE binary_id = ?1 AND source < ?2"
				 " AND " SQL_STANDS " AND (?3 IS NULL OR +origin_id IN " SQL_ORIGINS_OF("?3") ")",
				 sql_int(binary_id), sql_int(EVIDENCE_SOURCES), sql_text(host));
	struct evidence_keys keys = { 0 };

	for (struct evidence_key key; sql_read(store, row, KEY_FIELDS(key));)
		vec_push(&keys, key);
	return keys;
}

/* Only an armed period has a roster. */
static int64_t add_roster_of(struct store *store, const struct watch_period *period)
{
	CLEANUP(roster_clear) struct roster empty = roster_over(&(struct sites){ 0 });

	return period->state == WATCH_ARMED ? store_add_roster(store, period->roster ?: &empty) : 0;
}

void store_put_instrumented(struct store *store, const struct evidence_key *key, const struct evidence *record,
			    int64_t version)
{
	struct stored_record stored = { version, .time_ns = record->time_ns, .marks = record->marks };
	int64_t roster_id = 0;

	vec_each(period, &record->periods) {
		if (!stored.periods.count || period->roster != period[-1].roster)
			roster_id = add_roster_of(store, period);
		vec_push(&stored.periods, { (int64_t)stored.periods.count, version, roster_id, *period });
	}
	store_unite_record(store, key, &stored);
	vec_clear(&stored.periods);
}

/* Raises the version of a run that this process writes, to `now_ns` if that is later. Returns the record's id. */
static int64_t touch(struct store *store, const struct evidence_key *key, int64_t now_ns)
{
	map_put(&store->probing_runs, (uint64_t)key->run, store);
	return sql_run(store,
		       "INSERT INTO evidence (binary_id, origin_id, source, run, version, withdrawn, time_ns)"
		       " VALUES (?1, ?2, ?3, ?4, max(?5, 1), 0, 0) ON CONFLICT DO UPDATE"
		       " SET version = max(count_add(max(version, withdrawn), 1), ?5) RETURNING id",
		       KEY_VALUES(key), sql_int(now_ns));
}

void store_add_marks(struct store *store, const struct evidence_key *key, const struct marks *marks)
{
	CLEANUP(marks_clear) struct marks sorted = { 0 };

	vec_each(mark, marks)
		if (mark->kinds & (MARK_RAN | MARK_LOST))
			vec_push(&sorted, { mark->vaddr, mark->kinds, mark->first_ns, mark->last_ns });
	marks_normalize(&sorted);
	store_append_marks(store, touch(store, key, 0), &sorted);
}

/* The id of the roster that the period at a position has, if it has these bitmaps. */
static int64_t find_same_roster(struct store *store, int64_t record_id, uint32_t position, const struct roster *roster)
{
	return sql_run(store,
		       "SELECT r.id FROM watch_period JOIN roster r ON r.id = roster_id"
		       " WHERE evidence_id = ?1 AND position = ?2 AND armed = ?3 AND refused = ?4",
		       sql_int(record_id), sql_int(position), sql_blob(roster->armed.items, roster->armed.count),
		       sql_blob(roster->refused.items, roster->refused.count));
}

/* Keeps a host's runs in order, whatever its clock did. The version of a run is no earlier than its latest date. */
static int64_t rank_new_run(struct store *store, const struct evidence_key *key, int64_t start_ns)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT run, time_ns, version FROM evidence WHERE source = ?1 AND origin_id IN"
				 " (SELECT id FROM origin WHERE host_id = (SELECT host_id FROM origin WHERE id = ?2))",
				 sql_int(key->source), sql_int(key->origin_id));
	uint64_t rank = (uint64_t)start_ns;

	for (uint64_t run, began, ended; sql_read(store, row, run, began, ended);) {
		ended = MAX(began, ended);
		rank = MAX(rank, count_add(began, 1));
		if (ended > (uint64_t)start_ns && !map_get(&store->probing_runs, run))
			rank = MAX(rank, count_add(ended, RUN_RANK_GAP_NS));
	}
	return (int64_t)rank;
}

void store_put_period(struct store *store, const struct evidence_key *key, uint32_t position,
		      const struct watch_period *period)
{
	int64_t id = touch(store, key, period->end_ns);
	struct stored_period stored = { position,
					sql_run(store, "SELECT version FROM evidence WHERE id = ?1", sql_int(id)),
					.period = *period };

	if (period->state == WATCH_ARMED && period->roster)
		stored.roster_id = find_same_roster(store, id, position, period->roster);
	stored.roster_id = stored.roster_id ?: add_roster_of(store, period);
	store_unite_period(store, id, &stored);
	if (!position && !sql_run(store, "SELECT time_ns FROM evidence WHERE id = ?1", sql_int(id)))
		sql_run(store, "UPDATE evidence SET time_ns = ?2 WHERE id = ?1", sql_int(id),
			sql_int(rank_new_run(store, key, period->start_ns)));
}

void store_add_copy(struct store *store, const struct evidence_key *key, const char *path)
{
	CLEANUP(freep) char *inert = text_inert(path);

	store_unite_copy(store, touch(store, key, 0), inert);
}

static void withdraw(struct store *store, const struct evidence_key *key, int64_t version)
{
	map_remove(&store->probing_runs, (uint64_t)key->run);
	store_unite_record(store, key, &(struct stored_record){ .withdrawn = version });
}

void store_restart_evidence(struct store *store, int64_t binary_id, int64_t origin_id, int64_t time_ns)
{
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(store, binary_id, NULL);
	SQL_ROWS *record =
		sql_open(store, "SELECT " RECORD_KEY ", version FROM evidence WHERE binary_id = ?1 AND " SQL_STANDS,
			 sql_int(binary_id));

	for (struct sighted_run run; sql_read(store, record, KEY_FIELDS(run.key), run.end_ns);)
		vec_push(&runs, run);
	vec_each(run, &runs)
		if (sql_run(store,
			    "SELECT 1 FROM origin WHERE id = ?1 AND kind = 'live'"
			    " AND host_id = (SELECT host_id FROM origin WHERE id = ?2)",
			    sql_int(run->key.origin_id), sql_int(origin_id)))
			withdraw(store, &run->key, run->end_ns);
	/* If a withdrawn run went on, its later versions would bring its marks back in any database that still has
	 * them. */
	store_end_sampling_run(store);
}

struct row_ids store_observed_binaries(struct store *store, const struct store_filter *filter)
{
	/*
	 * A build is current if some host watched it last, and that within a day of the very last watch. After a
	 * deploy, and throughout a rolling one, several are: then the one that began later is the newer.
	 */
	/* clang-format off */
	return sql_list_ids(store,
		"WITH span AS (SELECT binary_id, origin_id, min(p.start_ns) AS start_ns, max(p.end_ns) AS end_ns"
		" FROM evidence e LEFT JOIN watch_period p ON p.evidence_id = e.id"
		" AND p.state NOT IN " SQL_MARKERS " AND p.start_ns < ?4 WHERE source != " SQL_SAMPLES " AND e." SQL_STANDS
		" AND (?3 IS NULL OR origin_id IN " SQL_ORIGINS_OF("?3") ") GROUP BY 1, 2),"
		" judged AS (SELECT *, end_ns >= max(end_ns) OVER (PARTITION BY origin_id) - ?1"
		" AND end_ns >= max(end_ns) OVER () - ?2 AS is_current FROM span) SELECT binary_id FROM judged GROUP BY 1"
		" ORDER BY max(is_current) DESC, iif(max(is_current), min(start_ns), max(end_ns)) DESC,"
		" (SELECT printf('%20d %s', added_ns, identity) FROM binary WHERE id = binary_id) DESC",
		sql_int(NS_PER_SECOND), sql_int(NS_PER_DAY), sql_text(filter->host),
		sql_int(filter->until_ns ?: clock_wall_ns() + CLOCK_SKEW_NS));
	/* clang-format on */
}

struct related_binaries store_related_binaries(struct store *store, int64_t binary_id)
{
	/* Builds are linked by a path. One whose list of paths is full may have had any other of the same name. */
	/* clang-format off */
	sqlite3_stmt *row = sql_open(store, SQL_WITH_FAMILY("?1") ","
		" near AS MATERIALIZED (SELECT binary_id, path, " SQL_STEM " AS stem,"
		" count(*) OVER (PARTITION BY binary_id) AS paths FROM binary_path WHERE binary_id IN " SQL_FAMILY_BUILDS "),"
		" tie AS MATERIALIZED (SELECT binary_id, iif(stem IN (SELECT stem FROM near WHERE paths >= ?2), stem, path)"
		" AS link FROM near GROUP BY 1, 2),"
		" links (link) AS (SELECT link FROM tie WHERE binary_id = ?1"
		" UNION SELECT b.link FROM links JOIN tie a USING (link) JOIN tie b ON b.binary_id = a.binary_id)"
		" SELECT id, id IN (SELECT binary_id FROM tie WHERE link IN links) AS same_path FROM binary"
		" WHERE kind = 'file' AND id != ?1 AND id IN (SELECT binary_id FROM near) ORDER BY identity",
		sql_int(binary_id), sql_int(MAX_BINARY_PATHS));
	/* clang-format on */

	return sql_collect(store, row, related_binaries, id, same_path);
}

void store_add_related(struct store *store, const struct row_ids *ids, struct map *set)
{
	static const char text[] =
		SQL_WITH_FAMILY("SELECT value FROM " SQL_IDS("?1")) " SELECT binary_id FROM " SQL_FAMILY_BUILDS;

	vec_each(id, ids)
		map_put(set, (uint64_t)*id, set);
	sql_collect_set(store, sql_open(store, text, sql_ids(ids)), set);
}
