/* What the whole database holds. */
#include "store/counts/queries/query.h"
#include "store/evidence/sql.h"

/* Leaves out the windows that are stored only for their idle time. */
#define DATED_WINDOWS                                                                                                  \
	" FROM time_window WHERE end_ns > 0 AND id NOT IN (SELECT window_id FROM tally t WHERE count = 0"              \
	" AND NOT EXISTS (SELECT 1 FROM chunk WHERE window_id = t.window_id))"

struct store_totals store_read_totals(struct store *store)
{
	struct store_totals t = { .format = store->format };
	SQL_ROWS *samples = sql_open(store, "SELECT count_sum(samples), count_sum(iif(kind = 'file', samples, 0)),"
					    " count_sum(iif(kind = 'kernel', samples, 0)),"
					    " count_sum(iif(kind = 'anonymous', samples, 0)),"
					    " count_sum(iif(kind = 'unmapped', samples, 0))"
					    " FROM merge_unit u LEFT JOIN binary b ON b.id = u.binary_id");
	SQL_ROWS *database = sql_open(
		store, "SELECT (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size),"
		       " (SELECT count(*) FROM binary b WHERE EXISTS (SELECT 1 FROM merge_unit u"
		       " WHERE binary_id = b.id AND " SQL_HAS_COUNTS ")),"
		       " (SELECT count(*) FROM (SELECT DISTINCT pid, start_ticks, boot_id, origin_id FROM process)),"
		       " min(start_ns), max(end_ns)" DATED_WINDOWS);

	sql_read(store, samples, t.samples, t.samples_in[BINARY_FILE], t.samples_in[BINARY_KERNEL],
		 t.samples_in[BINARY_ANONYMOUS], t.samples_in[BINARY_UNMAPPED]);
	sql_read(store, database, t.bytes, t.binaries, t.processes, t.since_ns, t.until_ns);
	store_read_tallies(store, sql_open(store, "SELECT name, count_sum(count) FROM tally GROUP BY 1"), t.tallies);
	return t;
}

struct stored_events store_list_events(struct store *store)
{
	sqlite3_stmt *row = sql_open(store, "SELECT e.name, count_sum(samples),"
					    " max(EXISTS (SELECT 1 FROM chunk WHERE id = (SELECT max(id) FROM chunk"
					    " WHERE unit_id = u.id AND " SQL_IS_COUNTS(
						    "kind") ") AND kind != " SQL_IP "))"
							    " FROM merge_unit u JOIN event e ON e.id = u.event_id"
							    " GROUP BY 1 ORDER BY 2 DESC, 1");

	return sql_collect(store, row, stored_events, name, samples, has_branches);
}

struct stored_hosts store_read_hosts(struct store *store)
{
	sqlite3_stmt *row = sql_open(
		store,
		"WITH fact (origin_id, binary_id, samples, watched, start_ns, end_ns) AS ("
		"SELECT origin_id, nullif(binary_id, " SQL_STACKS_BINARY
		"), samples, NULL, NULL, NULL FROM merge_unit u"
		" WHERE samples OR EXISTS (SELECT 1 FROM chunk WHERE unit_id = u.id)"
		" OR NOT EXISTS (SELECT 1 FROM tally WHERE unit_id = u.id GROUP BY unit_id HAVING max(count) = 0)"
		" UNION ALL SELECT origin_id, NULL, 0, NULL, min(start_ns), max(end_ns)" DATED_WINDOWS " GROUP BY 1"
		" UNION ALL SELECT origin_id, binary_id, 0, iif(source != " SQL_SAMPLES
		", binary_id, NULL), start_ns, end_ns"
		" FROM evidence e LEFT JOIN watch_period p ON p.evidence_id = e.id WHERE e." SQL_STANDS ")"
		" SELECT host_id, host_name, count_sum(samples), count(DISTINCT binary_id), count(DISTINCT watched),"
		" min(start_ns), max(end_ns) FROM fact JOIN origin o ON o.id = origin_id GROUP BY 2, 1 ORDER BY 2, 1");

	return sql_collect(store, row, stored_hosts, id, name, samples, binaries, watched, since_ns, until_ns);
}

struct strings store_match_hosts(struct store *store, const char *host)
{
	return sql_list_texts(store, "SELECT host_id FROM origin WHERE ?1 IN (host_id, host_name) GROUP BY 1",
			      sql_text(host));
}
