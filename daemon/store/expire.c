#include "daemon/store/expire.h"

#include "daemon/store/sql.h"

#define STEP_UNITS 32
#define STEP_ROWS 2000

#define UNITS " FROM merge_unit u JOIN origin o ON o.id = u.origin_id"
#define UNIT_DAY "iif(o.kind = 'import', o.added_ns / 86400000000000, u.day)"

json_t *store_list_origins(struct store *store)
{
	return sql_rows_json(store, sql_open(store, "SELECT id, own FROM origin"));
}

int64_t store_oldest_day(struct store *store)
{
	return sql_run(store, "SELECT ifnull(min(" UNIT_DAY "), ?1)" UNITS, sql_int(INT64_MAX));
}

int64_t store_drop_units(struct store *store, int64_t origin_id, int64_t day, int64_t limit_ns, int64_t *samples)
{
	SQL_ROWS *row = sql_open(
		store,
		"DELETE FROM merge_unit WHERE id IN (SELECT u.id" UNITS " WHERE " UNIT_DAY " <= ?2"
		" AND ifnull(?1, o.id) = o.id AND NOT EXISTS (SELECT 1 FROM chunk c CROSS JOIN time_window w"
		" ON w.id = c.window_id WHERE c.unit_id = u.id AND w.end_ns >= ?3) LIMIT ?4) RETURNING samples",
		sql_id(origin_id), sql_int(day), sql_int(limit_ns), sql_int(STEP_UNITS));
	int64_t units = 0;

	for (; sql_next(store, row); units++)
		*samples = (int64_t)count_add((uint64_t)*samples, sql_column_count(row, 0));
	return units;
}

int64_t store_drop_oldest_window(struct store *store, int64_t before_ns, int64_t *samples)
{
	int64_t id = sql_run(store,
			     "SELECT w.id, iif(o.kind = 'import', o.added_ns, w.end_ns) AS time_ns FROM time_window w"
			     " JOIN origin o ON o.id = w.origin_id WHERE time_ns < ?1 ORDER BY time_ns LIMIT 1",
			     sql_int(before_ns));

	if (!id)
		return 0;
	*samples += sql_run(store, "SELECT count_sum(total) FROM chunk WHERE window_id = ?1 AND kind = 0", sql_int(id));
	/* Our own units stay even if empty: the day goes on, and their versions must not start again. */
	sql_run(store,
		"UPDATE merge_unit SET version = version + 1, samples = max(samples - (SELECT count_sum(total) FROM "
		"chunk"
		" WHERE unit_id = merge_unit.id AND window_id = ?1 AND kind = 0), 0) WHERE id IN"
		" (SELECT unit_id FROM chunk WHERE window_id = ?1 UNION SELECT unit_id FROM tally WHERE window_id = "
		"?1)",
		sql_int(id));
	sql_run(store,
		"DELETE FROM merge_unit WHERE origin_id IN (SELECT id FROM origin WHERE NOT own) AND id IN"
		" (SELECT unit_id FROM chunk WHERE window_id = ?1 UNION SELECT unit_id FROM tally WHERE window_id = "
		"?1)",
		sql_int(id));
	sql_run(store, "DELETE FROM chunk WHERE window_id = ?1", sql_int(id));
	sql_run(store, "DELETE FROM tally WHERE window_id = ?1", sql_int(id));
	sql_run(store, "DELETE FROM time_window WHERE id = ?1", sql_int(id));
	return 1;
}

int64_t store_drop_orphans(struct store *store, int64_t kept_since_ns)
{
	static const char *const statements[] = {
		"DELETE FROM time_window WHERE id IN (SELECT id FROM time_window w WHERE NOT EXISTS"
		" (SELECT 1 FROM chunk WHERE window_id = w.id) AND NOT EXISTS (SELECT 1 FROM tally WHERE window_id = "
		"w.id) LIMIT ?1) RETURNING 1",
		"DELETE FROM process WHERE id IN (SELECT id FROM process p WHERE NOT EXISTS"
		" (SELECT 1 FROM chunk WHERE process_id = p.id) LIMIT ?1) RETURNING 1",
		"DELETE FROM origin WHERE NOT own AND id NOT IN (SELECT origin_id FROM merge_unit)"
		" AND id NOT IN (SELECT origin_id FROM evidence) AND id NOT IN (SELECT origin_id FROM time_window)"
		" AND id NOT IN (SELECT origin_id FROM process) RETURNING 1",
		"DELETE FROM roster WHERE NOT EXISTS (SELECT 1 FROM evidence WHERE roster_id = roster.id) RETURNING 1",
		"DELETE FROM report WHERE computed_ns < ?2 OR binary_id NOT IN (SELECT binary_id FROM merge_unit) "
		"RETURNING 1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		if (sql_run(store, statements[i], sql_int(STEP_ROWS), sql_int(kept_since_ns)))
			return 1;
	return 0;
}

#define HAS_COUNTS "EXISTS (SELECT 1 FROM merge_unit WHERE binary_id = binary.id)"

void store_note_unused_binaries(struct store *store, int64_t now_ns)
{
	sql_run(store,
		"UPDATE binary SET unused_ns = iif(unused_ns IS NULL, ?1, NULL) WHERE (unused_ns IS NULL) "
		"!= " HAS_COUNTS,
		sql_int(now_ns));
}

char *store_drop_binary(struct store *store, enum binary_worth worth, int64_t unused_ns, int64_t probed_ns)
{
	int64_t id = sql_run(
		store,
		"SELECT id FROM binary WHERE unused_ns < ?2 AND NOT " HAS_COUNTS " AND ?1 = CASE"
		" WHEN id IN (SELECT binary_id FROM evidence WHERE source != 0)"
		" OR id IN (SELECT binary_id FROM binary_path JOIN watch USING (path)) THEN 2"
		" ELSE EXISTS (SELECT 1 FROM evidence WHERE binary_id = binary.id) END"
		" AND NOT EXISTS (SELECT 1 FROM evidence e JOIN watch_period p ON p.evidence_id = e.id"
		" WHERE e.binary_id = binary.id AND e.source = 1 AND p.end_ns >= ?3) ORDER BY unused_ns, id LIMIT 1",
		sql_int(worth), sql_int(unused_ns), sql_int(probed_ns));

	if (!id)
		return NULL;

	SQL_ROWS *row = sql_open(store, "DELETE FROM binary WHERE id = ?1 RETURNING identity", sql_int(id));
	return sql_next(store, row) ? xstrdup(sql_column_text(row, 0)) : NULL;
}
