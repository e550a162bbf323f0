#include "store/counts/audit.h"

#include "store/sql.h"

/* clang-format off */
#define CHUNKS \
	" FROM merge_unit u CROSS JOIN chunk c ON c.unit_id = u.id CROSS JOIN time_window w ON w.id = c.window_id" \
	" WHERE " SQL_IS_COUNTS("c.kind") " AND u.event_id = ?1 AND (?3 IS NULL OR c.process_id IN " SQL_IDS("?3") ")" \
	" AND (?4 IS NULL OR w.end_ns > ?4) AND (?5 IS NULL OR w.start_ns < ?5)" \
	" AND (?6 IS NULL OR u.origin_id IN (SELECT id FROM origin WHERE ?6 IN (host_id, host_name)))"
#define TOTALS SQL_TOTAL(SQL_IP) ", max(" SQL_TOTAL(SQL_RANGE) ", " SQL_TOTAL(SQL_BRANCH) ")"
/* clang-format on */

static sqlite3_stmt *open_rows(struct store *store, const struct store_filter *filter, const char *text)
{
	return sql_open(store, text, sql_id(filter->event_id), sql_id(filter->binary_id), sql_ids(filter->processes),
			sql_id(filter->since_ns), sql_id(filter->until_ns ?: filter->future_ns),
			sql_text(filter->host));
}

struct audited_windows store_audit_windows(struct store *store, const struct store_filter *filter)
{
	sqlite3_stmt *row = open_rows(store, filter,
				      "SELECT w.start_ns, w.end_ns, w.frequency_hz, " TOTALS CHUNKS
				      " AND u.binary_id = ?2 GROUP BY w.id ORDER BY 1, 2, 3, 4, 5");

	return sql_collect(store, row, audited_windows, start_ns, end_ns, frequency_hz, samples, branches);
}

struct audited_losses store_audit_losses(struct store *store, const struct store_filter *filter)
{
	struct audited_losses losses = { 0 };
	SQL_ROWS *row = open_rows(
		store, filter,
		"WITH chosen AS MATERIALIZED (SELECT DISTINCT w.id" CHUNKS " AND (?2 IS NULL OR u.binary_id = ?2))"
		" SELECT (SELECT count_sum(c.total) FROM merge_unit u CROSS JOIN chunk c ON c.unit_id = u.id"
		" WHERE u.event_id = ?1 AND c.kind = " SQL_IP " AND +c.window_id IN chosen) AS kept,"
		" count_sum(iif(t.name = 'filtered', t.count, 0)) AS filtered,"
		" count_sum(iif(t.name = 'lost', t.count, 0)) AS lost,"
		" count_sum(iif(t.name = 'dropped', t.count, 0)) AS dropped,"
		" count_sum(iif(t.name = 'throttled', t.count, 0)) AS throttled"
		" FROM tally t JOIN merge_unit u ON u.id = t.unit_id WHERE u.event_id = ?1 AND +t.window_id IN chosen");

	sql_read(store, row, losses.kept, losses.filtered, losses.lost, losses.dropped, losses.throttled);
	return losses;
}

bool store_audit_days(struct store *store, const struct store_filter *filter, struct audited_day *ret)
{
	SQL_ROWS *row =
		open_rows(store, filter,
			  "SELECT day, samples AS stored,"
			  " (SELECT count_sum(total) FROM chunk WHERE unit_id = m.id AND kind = " SQL_IP ") AS summed"
			  " FROM merge_unit m WHERE id IN (SELECT u.id" CHUNKS " AND u.binary_id = ?2)"
			  " AND stored != summed");

	return sql_read(store, row, ret->day, ret->stored, ret->summed);
}
