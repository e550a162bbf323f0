#include "store/evidence/records.h"

#include "store/evidence/rosters.h"
#include "store/evidence/sql.h"

#define ADD_BATCH "INSERT INTO mark_batch (evidence_id, marks) VALUES (?1, ?2)"

void stored_record_clear(struct stored_record *record)
{
	marks_clear(&record->marks);
	vec_clear(&record->periods);
	strings_clear(&record->copies);
}

static void unite_batch(struct store *store, struct cursor batch, struct marks *marks)
{
	CLEANUP(marks_clear) struct marks more = { 0 };

	store_require_sound(store, marks_decode(batch, marks->count ? &more : marks));
	marks_unite(marks, &more);
}

static void read_marks(struct store *store, int64_t id, struct marks *marks)
{
	SQL_ROWS *batch = sql_open(store, "SELECT marks FROM mark_batch WHERE evidence_id = ?1", sql_int(id));

	for (struct cursor encoded; sql_read(store, batch, encoded);)
		unite_batch(store, encoded, marks);
}

/* As in a merge sort, a batch takes in those before it that are not much larger. */
void store_append_marks(struct store *store, int64_t record_id, const struct marks *marks)
{
	CLEANUP(marks_clear) struct marks all = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	if (!marks->count)
		return;
	marks_encode(marks, &encoded);
	for (struct cursor batch;;) {
		SQL_ROWS *last = sql_open(store,
					  "DELETE FROM mark_batch WHERE length(marks) <= ?2 AND id = (SELECT max(id)"
					  " FROM mark_batch WHERE evidence_id = ?1) RETURNING marks",
					  sql_int(record_id), sql_uint(2 * encoded.count));

		if (!sql_read(store, last, batch))
			break;
		if (!all.count)
			marks_unite(&all, marks);
		unite_batch(store, batch, &all);
		encoded.count = 0;
		marks_encode(&all, &encoded);
	}
	sql_run(store, ADD_BATCH, sql_int(record_id), sql_blob(encoded.items, encoded.count));
}

static void read_periods(struct store *store, int64_t id, struct stored_record *record)
{
	SQL_ROWS *row =
		sql_open(store,
			 "SELECT position, version, roster_id, start_ns, end_ns, state, loaded_ns, starts, elders"
			 " FROM watch_period WHERE evidence_id = ?1 ORDER BY 1",
			 sql_int(id));
	struct stored_period stored = { 0 };
	struct watch_period *period = &stored.period;

	while (sql_read(store, row, stored.position, stored.version, stored.roster_id, period->start_ns, period->end_ns,
			period->state, period->loaded_ns, period->starts, period->unseen_starts) &&
	       store_require_sound(store, period->state < WATCH_STATES)) {
		period->start_ns = MAX(period->start_ns, 0);
		period->end_ns = MAX(period->end_ns, period->start_ns);
		period->loaded_ns = MAX(period->loaded_ns, 0);
		vec_push(&record->periods, stored);
	}
}

static int64_t read_head(struct store *store, const struct evidence_key *key, struct stored_record *ret)
{
	SQL_ROWS *row = sql_open(store, "SELECT id, version, withdrawn, time_ns FROM evidence WHERE " THE_RECORD,
				 KEY_VALUES(key));
	int64_t id;

	*ret = (struct stored_record){ 0 };
	return sql_read(store, row, id, ret->version, ret->withdrawn, ret->time_ns) ? id : 0;
}

int64_t store_read_record(struct store *store, const struct evidence_key *key, struct stored_record *ret)
{
	int64_t id = read_head(store, key, ret);

	read_marks(store, id, &ret->marks);
	if (key->source == EVIDENCE_SAMPLES)
		return id;
	read_periods(store, id, ret);
	ret->copies =
		sql_list_texts(store, "SELECT path FROM unwatched_copy WHERE evidence_id = ?1 ORDER BY 1", sql_int(id));
	return id;
}

void store_pool_record(struct store *store, const struct evidence_key *key, struct stored_record *record,
		       struct evidence_list *list)
{
	SQL_ROWS *host =
		sql_open(store, "SELECT host_id, host_name FROM origin WHERE id = ?1", sql_int(key->origin_id));
	struct evidence pooled = { key->source, .time_ns = record->time_ns, .marks = record->marks,
				   .copies = record->copies };
	const char *host_id, *host_name;

	if (!store_require_sound(store, sql_read(store, host, host_id, host_name)))
		return;
	pooled.host_id = xstrdup(host_id);
	pooled.host_name = xstrdup(host_name);
	record->marks = (struct marks){ 0 };
	record->copies = (struct strings){ 0 };
	vec_each(stored, &record->periods) {
		vec_push(&pooled.periods, stored->period);
		if (stored->period.state == WATCH_ARMED)
			vec_last(&pooled.periods)->roster = store_pool_roster(store, stored->roster_id, list);
	}
	evidence_list_add(list, &pooled);
}

/* Orders two copies of a period by all their fields, so that only equal copies tie. */
#define PERIOD_RANK(row)                                                                                               \
	"(" row "version, " row "end_ns, " row "state, " row "loaded_ns, " row "starts, " row "elders, " row           \
	"start_ns, ifnull((SELECT hash FROM roster WHERE id = " row "roster_id), ''))"

bool store_unite_period(struct store *store, int64_t record_id, const struct stored_period *period)
{
	const struct watch_period *times = &period->period;

	return sql_run(store,
		       "INSERT INTO watch_period VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE"
		       " SET (version, roster_id, start_ns, end_ns, state, loaded_ns, starts, elders) ="
		       " (?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"
		       " WHERE " PERIOD_RANK("excluded.") " > " PERIOD_RANK("watch_period.") " RETURNING 1",
		       sql_int(record_id), sql_int(period->position), sql_int(period->version),
		       sql_id(period->roster_id), sql_int(times->start_ns), sql_int(times->end_ns),
		       sql_int(times->state), sql_int(times->loaded_ns), sql_uint(MIN(times->starts, COUNT_MAX)),
		       sql_uint(MIN(times->unseen_starts, COUNT_MAX)));
}

bool store_unite_copy(struct store *store, int64_t record_id, const char *inert_path)
{
	return sql_run(store,
		       "INSERT OR IGNORE INTO unwatched_copy SELECT ?1, ?2"
		       " WHERE (SELECT count(*) FROM unwatched_copy WHERE evidence_id = ?1) < ?3 RETURNING 1",
		       sql_int(record_id), sql_text(inert_path), sql_int(MAX_COPIES));
}

static bool unite_marks(struct store *store, int64_t id, const struct marks *marks)
{
	CLEANUP(marks_clear) struct marks all = { 0 };
	CLEANUP(bytes_clear) struct bytes before = { 0 }, after = { 0 };

	if (!marks->count)
		return false;
	read_marks(store, id, &all);
	marks_encode(&all, &before);
	marks_unite(&all, marks);
	marks_encode(&all, &after);
	if (before.count == after.count && memcmp(before.items, after.items, after.count) == 0)
		return false;
	if (before.count)
		sql_run(store, "DELETE FROM mark_batch WHERE evidence_id = ?1", sql_int(id));
	sql_run(store, ADD_BATCH, sql_int(id), sql_blob(after.items, after.count));
	return true;
}

/* The periods of instrumentation are what a user stated, and the latest statement replaces the others. */
static bool unite_contents(struct store *store, int64_t id, enum evidence_source source, int64_t version,
			   const struct stored_record *record)
{
	bool stated = source == EVIDENCE_INSTRUMENTATION, changed = unite_marks(store, id, &record->marks);

	if (stated && record->version < version)
		return changed;
	if (stated)
		sql_run(store, "DELETE FROM watch_period WHERE evidence_id = ?1 AND version < ?2", sql_int(id),
			sql_int(version));
	vec_each(period, &record->periods)
		changed |= store_unite_period(store, id, period);
	vec_each(path, &record->copies)
		changed |= store_unite_copy(store, id, *path);
	return changed;
}

bool store_unite_record(struct store *store, const struct evidence_key *key, const struct stored_record *record)
{
	struct stored_record ours;
	int64_t id = read_head(store, key, &ours), withdrawn = MAX(ours.withdrawn, record->withdrawn);
	int64_t version = MAX(ours.version, record->version);

	/* A clone may withdraw the very version from which this process goes on. Its next periods need those hits. */
	if (version <= withdrawn && withdrawn < INT64_MAX && key->source == EVIDENCE_PROBES &&
	    map_get(&store->probing_runs, (uint64_t)key->run) && ours.version)
		version = withdrawn + 1;
	else if (id && ours.version <= withdrawn)
		id = sql_run(store, "DELETE FROM evidence WHERE id = ?1", sql_int(id));

	bool taken = record->version > withdrawn;
	int64_t time_ns = id ? ours.time_ns : 0;
	if (taken && record->version >= ours.version)
		time_ns = record->version > ours.version ? record->time_ns : MAX(time_ns, record->time_ns);
	if (version <= withdrawn)
		version = 0;

	bool changed = version != ours.version || withdrawn != ours.withdrawn || time_ns != ours.time_ns;
	if (changed || !id)
		id = sql_run(store,
			     "INSERT INTO evidence (binary_id, origin_id, source, run, version, withdrawn, time_ns)"
			     " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE"
			     " SET (version, withdrawn, time_ns) = (?5, ?6, ?7) RETURNING id",
			     KEY_VALUES(key), sql_int(version), sql_int(withdrawn), sql_int(time_ns));
	return (taken && unite_contents(store, id, key->source, version, record)) || changed;
}
