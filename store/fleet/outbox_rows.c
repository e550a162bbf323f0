/*
 * Turns items into rows. Each statement here names its results after the columns on the server.
 * A row of counts sums a day over its windows and processes.
 */
#include "store/counts/chunk.h"
#include "store/evidence/sql.h"
#include "store/fleet/outbox.h"

/* Fills an array of a row with one member of each item of a vector. */
#define take_members(array, vec, member)                                                                               \
	vec_each(item_, vec)                                                                                           \
	vec_push(array, (uint64_t)item_->member)

/* Sets the field that has the name of the result, or appends to it if it is an array. A blob is borrowed. */
static void fill_field(struct row *row, sqlite3_stmt *statement, int result)
{
	const struct row_column *column = row->columns;

	while (!streq(column->name, sqlite3_column_name(statement, result)))
		column++;

	void *field = (char *)row + column->offset;
	if (column->type == ROW_BLOB) {
		*(struct cursor *)field = sql_column_cursor(statement, result);
	} else if (column->type == ROW_TEXT) {
		vec_push(&row->texts, xstrdup(sql_column_text(statement, result)));
		*(const char **)field = *vec_last(&row->texts);
	} else if (column->type == ROW_TEXTS) {
		vec_push((struct strings *)field, xstrdup(sql_column_text(statement, result)));
	} else if (column->type == ROW_U64S) {
		vec_push((struct row_numbers *)field, sql_column_count(statement, result));
	} else {
		*(int64_t *)field = sqlite3_column_int64(statement, result);
	}
}

static bool fill_next(struct store *store, sqlite3_stmt *statement, struct row *row)
{
	if (!sql_next(store, statement))
		return false;
	for (int result = 0; result < sqlite3_column_count(statement); result++)
		fill_field(row, statement, result);
	return true;
}

/* Fills fields from all the rows of a statement without blobs, and resets it. */
static void fill(struct store *store, struct row *row, sqlite3_stmt *statement)
{
	while (fill_next(store, statement, row))
		continue;
	sqlite3_reset(statement);
}

static void add_row(struct outbox_rows *rows, enum fleet_table_id table, const struct row *row)
{
	row_put(&rows->tables[table], row);
	rows->counts[table]++;
}

struct chunk {
	int64_t id;
	uint64_t kind, frequency_hz;
	const char *comm, *unit, *cgroup;
};

DEFINE_ROWS(chunks, struct chunk)

static bool are_summed_together(const struct chunk *a, const struct chunk *b)
{
	return a->kind == b->kind && a->frequency_hz == b->frequency_hz && streq(a->comm, b->comm) &&
	       streq(a->unit, b->unit) && streq(a->cgroup, b->cgroup);
}

/* Returns the chunk's period. */
static uint64_t add_chunk(struct store *store, const struct chunk *chunk, struct count_table *table)
{
	struct cursor data = { 0 };
	double mean_period = 0;
	uint64_t period = 0;
	SQL_ROWS *row = sql_open(store, "SELECT data, period, 1.0 * period / total FROM chunk WHERE id = ?1",
				 sql_int(chunk->id));

	if (sql_read(store, row, data, period, mean_period) &&
	    (chunk->kind >= COUNT_KINDS || !chunk_add_to(chunk->kind, data, mean_period, table)))
		sql_refuse_chunk(store, chunk->id);
	return period;
}

/* A chunk on the server has only a mean period, so a sum becomes one chunk for each period that it has. */
static void add_sum(struct fleet_partition *row, const struct chunk *whose, struct count_table *table,
		    uint64_t period_left)
{
	CLEANUP(counts_clear) struct counts counts = count_table_finish(table);

	for (size_t next = 0; next < counts.count;) {
		CLEANUP(counts_clear) struct counts alike = chunk_take_alike(&counts, &next);
		const uint64_t own = chunk_round_period(counts_weight(&alike));
		const uint64_t period = next < counts.count ? MIN(own, period_left) : period_left;
		struct row_numbers from = { 0 }, to = { 0 }, count = { 0 }, mispredicts = { 0 };

		period_left -= period;
		take_members(&from, &alike, from);
		take_members(&to, &alike, to);
		take_members(&count, &alike, count);
		take_members(&mispredicts, &alike, mispredicts);
		vec_push(&row->chunk_kind, whose->kind);
		vec_push(&row->chunk_frequency_hz, whose->frequency_hz);
		vec_push(&row->chunk_comm, xstrdup(whose->comm));
		vec_push(&row->chunk_unit, xstrdup(whose->unit));
		vec_push(&row->chunk_cgroup, xstrdup(whose->cgroup));
		vec_push(&row->chunk_total, counts_total(&alike));
		vec_push(&row->chunk_period, period);
		vec_push(&row->entry_from, from);
		vec_push(&row->entry_to, to);
		vec_push(&row->entry_count, count);
		vec_push(&row->entry_mispredicts, mispredicts);
	}
}

static void fill_partition(struct store *store, int64_t id, struct fleet_partition *row)
{
	sqlite3_stmt *listing =
		sql_open(store,
			 "SELECT kind, frequency_hz, ifnull(comm, ''), ifnull(unit, ''), ifnull(cgroup, ''), c.id"
			 " FROM chunk c JOIN time_window w ON w.id = window_id"
			 " LEFT JOIN process p ON p.id = process_id WHERE unit_id = ?1 AND " SQL_IS_COUNTS(
				 "kind") " ORDER BY 1, 2, 3, 4, 5, 6",
			 sql_int(id));
	CLEANUP(chunks_clear)
	struct chunks chunks = sql_collect(store, listing, chunks, kind, frequency_hz, comm, unit, cgroup, id);

	for (size_t first = 0, end = 0; first < chunks.count; first = end) {
		struct count_table table = { 0 };
		uint64_t period = 0;

		for (; end < chunks.count && are_summed_together(&chunks.items[first], &chunks.items[end]); end++)
			period = count_add(period, add_chunk(store, &chunks.items[end], &table));
		add_sum(row, &chunks.items[first], &table, period);
	}
	fill(store, &row->base,
	     sql_open(
		     store,
		     "SELECT min(start_ns) AS first_ns, max(end_ns) AS last_ns, max(round(total(ms)), 0) AS sampled_ms"
		     " FROM (SELECT start_ns, end_ns, ifnull(spans_ms(spans), (end_ns - start_ns - gap_ns) / 1e6) AS ms"
		     " FROM chunk JOIN time_window w ON w.id = window_id WHERE unit_id = ?1 AND " SQL_IS_COUNTS(
			     "kind") " GROUP BY window_id)",
		     sql_int(id)));
	fill(store, &row->base,
	     sql_open(store,
		      "SELECT name AS tally_name, count_sum(count) AS tally_count"
		      " FROM tally CROSS JOIN merge_unit u ON u.id = unit_id"
		      " WHERE (event_id, line) = (SELECT event_id, line FROM merge_unit WHERE id = ?1)"
		      " AND window_id IN (SELECT window_id FROM chunk WHERE unit_id = ?1 AND " SQL_IS_COUNTS(
			      "kind") " UNION SELECT window_id FROM tally WHERE unit_id = ?1) GROUP BY 1",
		      sql_int(id)));
}

static void fill_names(struct store *store, const struct evidence_key *key, struct row *row)
{
	fill(store, row,
	     sql_open(store,
		      "SELECT identity, uuid AS origin, o.kind AS origin_kind, host_id, host_name"
		      " FROM binary b, origin o WHERE b.id = ?1 AND o.id = ?2",
		      sql_int(key->binary_id), sql_int(key->origin_id)));
}

static void add_hits(struct store *store, const struct outbox_item *item, const struct marks *ran,
		     struct outbox_rows *rows)
{
	const bool of_samples = item->key.source == EVIDENCE_SAMPLES;
	/* Release 0.1.0 takes any text for the roster of a record without periods. */
	ROW(fleet_hits, row, .source = EVIDENCE_SAMPLES, .run = item->key.run ?: -1, .version = item->version,
	    .time_ns = (int64_t)item->version, .roster = of_samples ? "" : TABLE_RUNS);
	CLEANUP(bytes_clear) struct bytes earliest = { 0 };
	int64_t first_ms = INT64_MAX, last_ms = INT64_MAX;

	vec_each(mark, ran) {
		first_ms = MIN(first_ms, mark->first_ns / NS_PER_MS);
		last_ms = MIN(last_ms, MAX(mark->first_ns, mark->last_ns) / NS_PER_MS);
	}
	/* A pull needs these two times of each host, and is spared reading all its marks for them. */
	if (of_samples && ran->count) {
		bytes_append_uleb(&earliest, (uint64_t)first_ms);
		bytes_append_uleb(&earliest, (uint64_t)(last_ms - first_ms));
	}
	row.armed = cursor_over(earliest.items, earliest.count);
	fill_names(store, &item->key, &row.base);
	take_members(&row.mark_vaddr, ran, vaddr);
	take_members(&row.mark_kinds, ran, kinds);
	take_members(&row.mark_first_ms, ran, first_ns / NS_PER_MS);
	take_members(&row.mark_last_ms, ran, last_ns / NS_PER_MS);
	take_members(&row.mark_samples, ran, samples);
	add_row(rows, FLEET_EVIDENCE, &row.base);
}

/* An evidence record becomes one row with what ran, and unless it is of samples another with the rest. */
static void add_record(struct store *store, const struct outbox_item *item, struct outbox_rows *rows)
{
	CLEANUP(stored_record_clear) struct stored_record record;
	CLEANUP(marks_clear) struct marks ran = { 0 }, lost = { 0 };
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	store_read_record(store, &item->key, &record);
	vec_each(mark, &record.marks)
		vec_push(mark->kinds & MARK_RAN ? &ran : &lost, *mark);
	add_hits(store, item, &ran, rows);
	if (item->key.source == EVIDENCE_SAMPLES)
		return;
	marks_encode(&lost, &encoded);

	ROW(fleet_run, row, .source = item->key.source, .run = item->key.run, .version = item->version,
	    .time_ns = record.time_ns, .copies = record.copies, .lost_probes = { encoded.items, encoded.count });
	record.copies = (struct strings){ 0 };
	fill_names(store, &item->key, &row.base);
	take_members(&row.period_start_ns, &record.periods, period.start_ns);
	take_members(&row.period_end_ns, &record.periods, period.end_ns);
	take_members(&row.period_state, &record.periods, period.state);
	take_members(&row.period_loaded_ns, &record.periods, period.loaded_ns);
	take_members(&row.period_starts, &record.periods, period.starts);
	take_members(&row.period_elders, &record.periods, period.unseen_starts);
	take_members(&row.period_position, &record.periods, position);
	take_members(&row.period_version, &record.periods, version);
	vec_each(period, &record.periods)
		fill(store, &row.base,
		     sql_open(store, "SELECT max(hash) AS period_roster FROM roster WHERE id = ?1",
			      sql_int(period->roster_id)));
	add_row(rows, FLEET_RUNS, &row.base);
}

/* The columns that are no arrays, of the binary ?1 and the item ?2 with the version ?3. */
static const char *const scalars[FLEET_PUSHED_TABLES] = {
	[FLEET_BINARIES] = "SELECT identity, ?3 AS version, kind, build_id, code_hash, path, names, owner_uid,"
			   " data AS layout FROM binary b LEFT JOIN layout ON binary_id = b.id WHERE b.id = ?1",
	[FLEET_PATHS] = "SELECT identity, p.path FROM binary b JOIN binary_path p ON binary_id = b.id"
			" WHERE b.id = ?1 ORDER BY p.path LIMIT 1 OFFSET ?2",
	[FLEET_SURVEYS] = "SELECT identity, ?3 AS version, owner_uid, data AS survey FROM binary b"
			  " JOIN survey ON binary_id = b.id WHERE b.id = ?1",
	[FLEET_SITES] = "SELECT hash, sites FROM site_table WHERE id = ?2",
	[FLEET_ROSTERS] = "SELECT r.hash, s.hash AS sites_hash, armed, refused FROM roster r"
			  " JOIN site_table s ON s.id = site_table_id WHERE r.id = ?2",
	[FLEET_LOSSES] = "SELECT stem, identity, uuid AS origin, run, version, lost_ns, kind AS origin_kind, host_id,"
			 " host_name FROM lost_evidence l JOIN origin o ON o.id = origin_id WHERE l.id = ?2",
	[FLEET_WITHDRAWALS] = "SELECT identity, source, uuid AS origin, run, withdrawn AS version FROM evidence e"
			      " JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id WHERE e.id = ?2",
	[FLEET_COUNTS] = "SELECT identity, e.name AS event, min(day, 65535) AS day, " OUTBOX_LINE " AS origin,"
			 " ?3 AS version, host_id, host_name FROM merge_unit u JOIN binary b ON b.id = binary_id"
			 " JOIN event e ON e.id = event_id JOIN origin o ON o.id = origin_id WHERE u.id = ?2",
};

/* Room for a row of any table in `scalars`. */
union any_row {
	struct row base;
	struct fleet_binary binary;
	struct fleet_path path;
	struct fleet_survey survey;
	struct fleet_site_table site_table;
	struct fleet_roster roster;
	struct fleet_loss loss;
	struct fleet_withdrawal withdrawal;
	struct fleet_partition partition;
};

static void add_selected(struct store *store, const struct outbox_item *item, struct outbox_rows *rows)
{
	SQL_ROWS *found = sql_open(store, scalars[item->table], sql_int(item->binary_id), sql_int(item->id),
				   sql_uint(item->version));
	CLEANUP(row_clear) union any_row row;

	memset(&row, 0, sizeof(row));
	row.base.columns = fleet_tables[item->table].columns;
	if (!fill_next(store, found, &row.base))
		return;
	if (item->table == FLEET_COUNTS)
		fill_partition(store, item->id, &row.partition);
	add_row(rows, item->table, &row.base);
}

void store_pack_item(struct store *store, const struct outbox_item *item, const struct marks *updated,
		     struct outbox_rows *rows)
{
	ROW(fleet_receipt, receipt, .origin = item->origin, .item = item->name, .version = item->version,
	    .day = item->day);

	if (updated)
		add_hits(store, item, updated, rows);
	else
		(item->table == FLEET_EVIDENCE ? add_record : add_selected)(store, item, rows);
	add_row(rows, FLEET_SENT, &receipt.base);
}
