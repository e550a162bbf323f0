#include "store/reports.h"

#include "common/base/text/quantity.h"
#include "store/sql.h"

/* For each method; those of binaries that have long gone quiet make room. */
#define MAX_REPORTS 64

struct stale_reports store_stale_reports(struct store *store, const char *method, int64_t since_day, int limit,
					 bool any_change)
{
	sqlite3_stmt *row =
		sql_open(store,
			 "SELECT id, identity, stamp FROM (SELECT b.id, b.identity, count_sum(u.samples) AS samples,"
			 " count_sum(u.samples) || '/' || count(*) || '/' || count_sum(u.version) AS stamp"
			 " FROM merge_unit u JOIN binary b ON b.id = u.binary_id WHERE u.day IN (?2, ?2 + 1) AND "
			 "b.kind = 'file'"
			 " AND b.code_hash IS NOT NULL AND " SQL_HAS_COUNTS
			 " GROUP BY b.id ORDER BY count_sum(u.samples) DESC LIMIT ?3) busy"
			 " WHERE NOT EXISTS (SELECT 1 FROM report r WHERE binary_id = busy.id AND method = ?1"
			 " AND computed_ns / 86400000000000 <= ?2 + 1 AND"
			 " (r.stamp = busy.stamp OR NOT ?4 AND abs(samples - CAST(r.stamp AS INTEGER)) < samples / 5))",
			 sql_text(method), sql_int(since_day), sql_int(limit), sql_int(any_change));

	return sql_collect(store, row, stale_reports, binary_id, identity, stamp);
}

void store_put_report(struct store *store, int64_t binary_id, const char *method, const char *stamp,
		      const struct bytes *reply)
{
	sql_run(store, "INSERT OR REPLACE INTO report VALUES (?1, ?2, ?3, ?4, CAST(?5 AS TEXT), NULL)",
		sql_int(binary_id), sql_text(method), sql_text(stamp), sql_int(clock_wall_ns()),
		sql_blob(reply->items, reply->count));
	sql_run(store,
		"DELETE FROM report WHERE rowid IN"
		" (SELECT rowid FROM report WHERE method = ?1 ORDER BY rowid DESC LIMIT -1 OFFSET ?2)",
		sql_text(method), sql_int(MAX_REPORTS));
}

int64_t store_read_report(struct store *store, int64_t binary_id, const char *method, char **ret_reply)
{
	SQL_ROWS *row = sql_open(store, "SELECT computed_ns, reply FROM report WHERE binary_id = ?1 AND method = ?2",
				 sql_int(binary_id), sql_text(method));
	int64_t computed_ns = 0;
	const char *reply;

	if (sql_read(store, row, computed_ns, reply) && ret_reply)
		*ret_reply = xstrdup(reply);
	return computed_ns;
}

struct stored_reports store_list_reports(struct store *store)
{
	sqlite3_stmt *row = sql_open(store,
				     "SELECT b.id, computed_ns, r.method, b.path, b.build_id"
				     " FROM report r JOIN binary b ON b.id = r.binary_id WHERE computed_ns <= ?1"
				     " ORDER BY computed_ns DESC",
				     sql_int(clock_wall_ns() + CLOCK_SKEW_NS));

	return sql_collect(store, row, stored_reports, binary_id, computed_ns, method, path, build_id);
}
