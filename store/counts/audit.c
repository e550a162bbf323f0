#include "store/counts/audit.h"

#include "store/sql.h"

#define CHOSEN "(SELECT value FROM json_each(?3))"
#define CHUNKS                                                                                                         \
	" FROM merge_unit u CROSS JOIN chunk c ON c.unit_id = u.id CROSS JOIN time_window w ON w.id = c.window_id"     \
	" WHERE u.event_id = ?1 AND (?3 IS NULL OR c.process_id IN " CHOSEN ") AND (?4 IS NULL OR w.end_ns > ?4)"      \
	" AND (?5 IS NULL OR w.start_ns < ?5)"                                                                         \
	" AND (?6 IS NULL OR u.origin_id IN (SELECT id FROM origin WHERE ?6 IN (host_id, host_name)))"

static json_t *read_rows(struct store *store, const struct store_filter *filter, const char *text)
{
	return sql_rows_json(store, sql_open(store, text, sql_id(filter->event_id), sql_id(filter->binary_id),
					     sql_text(filter->processes), sql_id(filter->since_ns),
					     sql_id(filter->until_ns ?: filter->future_ns), sql_text(filter->host)));
}

json_t *store_audit_windows(struct store *store, const struct store_filter *filter)
{
	return read_rows(store, filter,
			 "SELECT w.start_ns AS start_ns, w.end_ns AS end_ns, w.frequency_hz AS frequency_hz,"
			 " count_sum(iif(c.kind = 0, c.total, 0)) AS samples,"
			 " max(count_sum(iif(c.kind = 1, c.total, 0)), count_sum(iif(c.kind = 2, c.total, 0)))"
			 " AS branches" CHUNKS " AND u.binary_id = ?2 GROUP BY w.id ORDER BY 1, 2, 3, 4, 5");
}

json_t *store_audit_losses(struct store *store, const struct store_filter *filter)
{
	json_auto_t *rows = read_rows(
		store, filter,
		"WITH chosen AS MATERIALIZED (SELECT DISTINCT w.id" CHUNKS " AND (?2 IS NULL OR u.binary_id = ?2))"
		" SELECT (SELECT count_sum(c.total) FROM merge_unit u CROSS JOIN chunk c ON c.unit_id = u.id"
		" WHERE u.event_id = ?1 AND c.kind = 0 AND +c.window_id IN chosen) AS kept,"
		" count_sum(iif(t.name = 'filtered', t.count, 0)) AS filtered,"
		" count_sum(iif(t.name = 'lost', t.count, 0)) AS lost,"
		" count_sum(iif(t.name = 'dropped', t.count, 0)) AS dropped,"
		" count_sum(iif(t.name = 'throttled', t.count, 0)) AS throttled"
		" FROM tally t JOIN merge_unit u ON u.id = t.unit_id WHERE u.event_id = ?1 AND +t.window_id IN chosen");

	return json_incref(json_array_get(rows, 0));
}

json_t *store_audit_days(struct store *store, const struct store_filter *filter)
{
	return read_rows(store, filter,
			 "SELECT date(day * 86400, 'unixepoch') AS day, samples AS stored,"
			 " (SELECT count_sum(total) FROM chunk WHERE unit_id = m.id AND kind = 0) AS summed"
			 " FROM merge_unit m WHERE id IN (SELECT u.id" CHUNKS " AND u.binary_id = ?2)"
			 " AND stored != summed");
}
