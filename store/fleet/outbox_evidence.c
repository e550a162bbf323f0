/* A record of evidence as an item: one row with what ran, and for a watch another with the rest. */
#include <inttypes.h>

#include "common/fleet/row_binary.h"
#include "store/evidence/evidence.h"
#include "store/evidence/sightings.h"
#include "store/fleet/outbox.h"
#include "store/sql.h"

/* The first release takes any text for the roster of a record without periods. */
#define REST_IS_IN_RUNS "profd2_runs"

/* Its columns are identity, uuid, kind, host_id, host_name and the stored version. */
static sqlite3_stmt *open_names(struct store *store, const struct evidence_key *key)
{
	return sql_open(store,
			"SELECT identity, uuid, o.kind, host_id, host_name, version FROM origin o JOIN binary b"
			" LEFT JOIN evidence ON binary_id = ?1 AND origin_id = ?2 AND source = ?3 AND run = ?4"
			" WHERE b.id = ?1 AND o.id = ?2",
			sql_int(key->binary_id), sql_int(key->origin_id), sql_int(key->source), sql_int(key->run));
}

static void add_item(struct store *store, const struct evidence_key *key, int64_t sighted_ns,
		     struct outbox_items *items)
{
	SQL_ROWS *row = open_names(store, key);

	if (sql_next(store, row))
		vec_push(items, { key->binary_id, OUTBOX_EVIDENCE,
				  (int64_t)((evidence_key_hash(key) + key->source) & COUNT_MAX),
				  xstrdup(sql_column_text(row, 1)),
				  xasprintf("%s run %d %" PRId64, sql_column_text(row, 0), key->source, key->run),
				  MAX(sql_column_count(row, 5), (uint64_t)sighted_ns), .key = *key });
}

void outbox_list_evidence(struct store *store, const struct store_filter *filter, struct outbox_items *items)
{
	CLEANUP(evidence_keys_clear)
	struct evidence_keys stored = store_list_evidence(store, filter->binary_id, filter->host);
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = { 0 };
	CLEANUP(map_clear) struct map sighted = { 0 };

	if (sql_run(store,
		    "SELECT 1 FROM binary b JOIN layout ON binary_id = b.id WHERE b.id = ?1 AND kind = 'file'"
		    " AND b.id NOT IN unreadable_layout",
		    sql_int(filter->binary_id)))
		runs = store_list_sighted_runs(store, filter->binary_id, filter->host);
	vec_each(run, &runs) {
		map_put(&sighted, evidence_key_hash(&run->key), run);
		add_item(store, &run->key, run->end_ns, items);
	}
	vec_each(key, &stored)
		if (key->source != EVIDENCE_SAMPLES || !map_get(&sighted, evidence_key_hash(key)))
			add_item(store, key, 0, items);
}

/* The columns that both tables begin with. */
static void put_head(sqlite3_stmt *names, enum evidence_source source, int64_t run, uint64_t version, int64_t time_ns,
		     struct bytes *out)
{
	row_put_text(out, sql_column_text(names, 0));
	row_put_uint(out, source, 1);
	row_put_text(out, sql_column_text(names, 1));
	row_put_uint(out, (uint64_t)run, 8);
	row_put_uint(out, version, 8);
	for (int column = 2; column <= 4; column++)
		row_put_text(out, sql_column_text(names, column));
	row_put_uint(out, (uint64_t)time_ns, 8);
}

static void put_periods_and_copies(const struct stored_record *record, struct bytes *out)
{
	row_put_column(out, &record->periods, period.start_ns, 8);
	row_put_column(out, &record->periods, period.end_ns, 8);
	row_put_column(out, &record->periods, period.state, 1);
	row_put_column(out, &record->periods, period.loaded_ns, 8);
	row_put_column(out, &record->periods, period.starts, 8);
	row_put_column(out, &record->periods, period.unseen_starts, 8);
	bytes_append_uleb(out, record->copies.count);
	vec_each(path, &record->copies)
		row_put_text(out, *path);
}

/* A pull needs these two times of each host, and is spared reading all its marks for them. */
static void put_earliest(const struct marks *marks, struct bytes *out)
{
	CLEANUP(bytes_clear) struct bytes times = { 0 };
	int64_t first_ms = INT64_MAX, last_ms = INT64_MAX;

	vec_each(mark, marks) {
		first_ms = MIN(first_ms, mark->first_ns / NS_PER_MS);
		last_ms = MIN(last_ms, MAX(mark->first_ns, mark->last_ns) / NS_PER_MS);
	}
	if (marks->count) {
		bytes_append_uleb(&times, (uint64_t)first_ms);
		bytes_append_uleb(&times, (uint64_t)(last_ms - first_ms));
	}
	row_put_blob(out, times.items, times.count);
}

static void put_hits(sqlite3_stmt *names, const struct outbox_item *item, const struct marks *ran, struct bytes *out)
{
	put_head(names, EVIDENCE_SAMPLES, item->key.run ?: -1, item->version, (int64_t)item->version, out);
	row_put_text(out, item->key.source == EVIDENCE_SAMPLES ? "" : REST_IS_IN_RUNS);
	put_earliest(item->key.source == EVIDENCE_SAMPLES ? ran : &(struct marks){ 0 }, out);
	put_periods_and_copies(&(struct stored_record){ 0 }, out);
	row_put_column(out, ran, vaddr, 8);
	row_put_column(out, ran, kinds, 1);
	row_put_column(out, ran, first_ns / NS_PER_MS, 8);
	row_put_column(out, ran, last_ns / NS_PER_MS, 8);
	row_put_column(out, ran, samples, 8);
}

static void put_run(struct store *store, sqlite3_stmt *names, const struct outbox_item *item,
		    const struct stored_record *record, const struct marks *lost, struct bytes *out)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	put_head(names, item->key.source, item->key.run, item->version, record->time_ns, out);
	put_periods_and_copies(record, out);
	row_put_column(out, &record->periods, position, 8);
	row_put_column(out, &record->periods, version, 8);
	bytes_append_uleb(out, record->periods.count);
	vec_each(period, &record->periods) {
		SQL_ROWS *roster = sql_open(store, "SELECT hash FROM roster WHERE id = ?1", sql_int(period->roster_id));

		row_put_text(out, sql_next(store, roster) ? sql_column_text(roster, 0) : "");
	}
	marks_encode(lost, &encoded);
	row_put_blob(out, encoded.items, encoded.count);
}

void outbox_pack_evidence(struct store *store, const struct outbox_item *item, const struct marks *updated,
			  struct outbox_rows *rows)
{
	SQL_ROWS *names = open_names(store, &item->key);
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	CLEANUP(marks_clear) struct marks ran = { 0 }, lost = { 0 };

	if (!sql_next(store, names))
		return;
	if (!updated)
		store_read_record(store, &item->key, &record);
	vec_each(mark, &record.marks)
		vec_push(mark->kinds & MARK_RAN ? &ran : &lost, *mark);
	put_hits(names, item, updated ?: &ran, &rows->tables[OUTBOX_EVIDENCE]);
	if (item->key.source == EVIDENCE_SAMPLES)
		return;
	put_run(store, names, item, &record, &lost, &rows->tables[OUTBOX_RUNS]);
	rows->counts[OUTBOX_RUNS]++;
}
