/* Turns items into rows. A row of counts sums a day over its windows and processes. */
#include "common/fleet/row_binary.h"
#include "store/counts/chunk.h"
#include "store/fleet/outbox.h"
#include "store/sql.h"

#define MAX_ARRAYS 11

/* Arrays of one length that are filled side by side. */
struct arrays {
	struct bytes columns[MAX_ARRAYS];
	size_t length;
};

/* `type` is 's' for a string, or the digit of an integer's size. NULL gives "" or 0. */
static void put_value(struct bytes *out, sqlite3_stmt *row, int column, char type)
{
	if (type == 's') {
		struct cursor blob = sql_column_cursor(row, column);

		row_put_blob(out, blob.pos, blob.left);
	} else {
		row_put_uint(out, (uint64_t)sqlite3_column_int64(row, column), (size_t)(type - '0'));
	}
}

static void put_values(struct bytes *out, sqlite3_stmt *row, const char *types)
{
	for (int i = 0; types[i]; i++)
		put_value(out, row, i, types[i]);
}

static void arrays_add(struct arrays *arrays, sqlite3_stmt *row, const char *types)
{
	for (int i = 0; types[i]; i++)
		put_value(&arrays->columns[i], row, i, types[i]);
	arrays->length++;
}

static void arrays_finish(struct arrays *arrays, size_t count, struct bytes *out)
{
	for (size_t i = 0; i < count; i++) {
		bytes_append_uleb(out, arrays->length);
		bytes_append(out, arrays->columns[i].items, arrays->columns[i].count);
		bytes_clear(&arrays->columns[i]);
	}
}

/* An array for each column of a statement, which is then reset. */
static void put_arrays(struct store *store, sqlite3_stmt *statement, const char *types, struct bytes *out)
{
	SQL_ROWS *row = statement;
	struct arrays arrays = { 0 };

	while (sql_next(store, row))
		arrays_add(&arrays, row, types);
	arrays_finish(&arrays, strlen(types), out);
}

static void report_damage(struct store *store, const char *what, int64_t id)
{
	if (!store->failure.code)
		error_format(&store->failure, -EUCLEAN,
			     "database %s: %s %lld is damaged; restore the file from a backup", store->path, what,
			     (long long)id);
}

static void put_period(struct store *store, int64_t partition_id, struct bytes *out)
{
	SQL_ROWS *row =
		sql_open(store,
			 "SELECT min(start_ns), max(end_ns), max(round(total(ms)), 0) FROM (SELECT start_ns, end_ns,"
			 " ifnull(spans_ms(spans), (end_ns - start_ns - gap_ns) / 1e6) AS ms FROM chunk"
			 " JOIN time_window w ON w.id = window_id WHERE unit_id = ?1 GROUP BY window_id)",
			 sql_int(partition_id));

	if (sql_next(store, row))
		put_values(out, row, "888");
	put_arrays(store,
		   sql_open(store,
			    "SELECT name, count_sum(count) FROM tally CROSS JOIN merge_unit u ON u.id = unit_id"
			    " WHERE (event_id, line) = (SELECT event_id, line FROM merge_unit WHERE id = ?1)"
			    " AND window_id IN"
			    " (SELECT window_id FROM chunk WHERE unit_id = ?1"
			    " UNION SELECT window_id FROM tally WHERE unit_id = ?1) GROUP BY 1",
			    sql_int(partition_id)),
		   "s8", out);
}

/* `ids` is a JSON array of chunks. */
static struct counts sum_chunks(struct store *store, uint64_t kind, const char *ids)
{
	SQL_ROWS *row = sql_open(
		store, "SELECT c.id, data, 1.0 * period / total FROM json_each(?1) CROSS JOIN chunk c ON c.id = value",
		sql_text(ids));
	struct count_table table = { 0 };

	while (sql_next(store, row))
		if (kind >= COUNT_KINDS || !chunk_add_to((enum count_kind)kind, sql_column_cursor(row, 1),
							 sqlite3_column_double(row, 2), &table))
			report_damage(store, "chunk", sqlite3_column_int64(row, 0));
	return count_table_finish(&table);
}

/* `row` says whose counts they are, and has their summed period. Puts `counts` in another order. */
static void add_chunks(struct arrays *arrays, sqlite3_stmt *row, struct counts *counts)
{
	static const char types[] = "18sss";
	struct bytes *columns = &arrays->columns[strlen(types)];
	uint64_t period_left = sql_column_count(row, 5);

	/* A chunk on the server has only a mean period. */
	for (size_t next = 0; next < counts->count;) {
		CLEANUP(counts_clear) struct counts alike = chunk_take_alike(counts, &next);
		const uint64_t own = chunk_round_period(counts_weight(&alike));
		const uint64_t period = next < counts->count ? MIN(own, period_left) : period_left;

		period_left -= period;
		arrays_add(arrays, row, types);
		row_put_uint(&columns[0], counts_total(&alike), 8);
		row_put_uint(&columns[1], period, 8);
		row_put_column(&columns[2], &alike, from, 8);
		row_put_column(&columns[3], &alike, to, 8);
		row_put_column(&columns[4], &alike, count, 8);
		row_put_column(&columns[5], &alike, mispredicts, 8);
	}
}

static void put_chunks(struct store *store, int64_t partition_id, struct bytes *out)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT kind, frequency_hz, comm, ifnull(unit, ''), ifnull(cgroup, ''),"
				 " count_sum(period), json_group_array(c.id) FROM chunk c"
				 " JOIN time_window w ON w.id = window_id LEFT JOIN process p ON p.id = process_id"
				 " WHERE unit_id = ?1 GROUP BY 1, 2, 3, 4, 5",
				 sql_int(partition_id));
	struct arrays arrays = { 0 };

	while (sql_next(store, row)) {
		CLEANUP(counts_clear)
		struct counts counts = sum_chunks(store, sql_column_count(row, 0), sql_column_text(row, 6));

		add_chunks(&arrays, row, &counts);
	}
	arrays_finish(&arrays, MAX_ARRAYS, out);
}

/* The columns that are no arrays, of the binary ?1 and the item ?2 with the version ?3. */
static const struct {
	const char *types, *text;
} scalars[OUTBOX_TABLES] = {
	[OUTBOX_BINARIES] = { "s8ssss18s",
			      "SELECT identity, ?3, kind, build_id, code_hash, path, names, owner_uid, data"
			      " FROM binary b LEFT JOIN layout ON binary_id = b.id WHERE b.id = ?1" },
	[OUTBOX_PATHS] = { "ss", "SELECT identity, p.path FROM binary b JOIN binary_path p ON binary_id = b.id"
				 " WHERE b.id = ?1 ORDER BY 2 LIMIT 1 OFFSET ?2" },
	[OUTBOX_SURVEYS] = { "s88s", "SELECT identity, ?3, owner_uid, data FROM binary b"
				     " JOIN survey ON binary_id = b.id WHERE b.id = ?1" },
	[OUTBOX_SITES] = { "ss", "SELECT hash, sites FROM site_table WHERE id = ?2" },
	[OUTBOX_ROSTERS] = { "ssss", "SELECT r.hash, s.hash, armed, refused FROM roster r"
				     " JOIN site_table s ON s.id = site_table_id WHERE r.id = ?2" },
	[OUTBOX_LOSSES] = { "sss888sss", "SELECT stem, identity, uuid, run, version, lost_ns, kind, host_id, host_name"
					 " FROM lost_evidence l JOIN origin o ON o.id = origin_id WHERE l.id = ?2" },
	[OUTBOX_WITHDRAWALS] = { "s1s88", "SELECT identity, source, uuid, run, withdrawn FROM evidence e"
					  " JOIN origin o ON o.id = origin_id JOIN binary b ON b.id = binary_id WHERE "
					  "e.id = ?2" },
	[OUTBOX_COUNTS] = { "ss2s8ss",
			    "SELECT identity, e.name, min(day, 65535), " OUTBOX_LINE ", ?3, host_id, host_name"
			    " FROM merge_unit u JOIN binary b ON b.id = binary_id JOIN event e ON e.id = event_id"
			    " JOIN origin o ON o.id = origin_id WHERE u.id = ?2" },
};

void store_pack_item(struct store *store, const struct outbox_item *item, const struct marks *updated,
		     struct outbox_rows *rows)
{
	struct bytes *out = &rows->tables[item->table];

	rows->counts[item->table]++;
	if (item->table == OUTBOX_EVIDENCE) {
		outbox_pack_evidence(store, item, updated, rows);
		return;
	}

	SQL_ROWS *row = sql_open(store, scalars[item->table].text, sql_int(item->binary_id), sql_int(item->id),
				 sql_uint(item->version));
	if (!sql_next(store, row))
		return;
	put_values(out, row, scalars[item->table].types);
	if (item->table == OUTBOX_COUNTS) {
		put_period(store, item->id, out);
		put_chunks(store, item->id, out);
	}
}
