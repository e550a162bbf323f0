#include "store/counts/queries/query.h"

#include "common/base/text/quantity.h"
#include "store/catalog.h"

/* The text varies with the filter so that SQLite can use an index. */
static sqlite3_stmt *open_of_kinds(struct store *store, const struct store_filter *filter, const char *kinds,
				   const char *columns, const char *rest)
{
	bool by_label = filter->unit || filter->cgroup || filter->comm || filter->executable;
	CLEANUP(freep)
	char *text = xasprintf(
		"SELECT %s FROM %s CROSS JOIN time_window w ON w.id = c.window_id"
		" WHERE %s AND (?1 IS NULL OR u.event_id = ?1) AND (?7 IS NULL OR (w.end_ns > ?7 AND u.day >= ?9))"
		" AND (?8 IS NULL OR w.start_ns < ?8) %s %s %s %s %s %s",
		columns,
		filter_selects_processes(filter) && !filter->binary_id
			? "chunk c CROSS JOIN merge_unit u ON u.id = c.unit_id"
			: "merge_unit u CROSS JOIN chunk c ON u.id = c.unit_id",
		kinds, filter->binary_id ? "AND u.binary_id = ?2" : "",
		filter->processes ? "AND c.process_id IN " SQL_IDS("?3") : "",
		filter->processes_too ? "AND +c.process_id IN " SQL_IDS("?11") : "",
		by_label ? "AND c.process_id IN (SELECT id FROM process WHERE (?6 IS NULL OR comm = ?6)"
			   " AND (?12 IS NULL OR executable = ?12)"
			   " AND (?4 IS NULL OR unit IN (?4, ?4 || '.service', ?4 || '.scope'))"
			   " AND (?5 IS NULL OR instr(cgroup || '/', rtrim(?5, '/') || '/') = 1))"
			 : "",
		filter->host ? "AND u.origin_id IN (SELECT id FROM origin WHERE ?10 IN (host_id, host_name))" : "",
		rest);

	/* A recording is one window, which may reach into the days after its own. */
	return sql_open(store, text, sql_id(filter->event_id), sql_id(filter->binary_id), sql_ids(filter->processes),
			sql_text(filter->unit), sql_text(filter->cgroup), sql_text(filter->comm),
			sql_id(filter->since_ns), sql_id(filter->until_ns ?: filter->future_ns),
			sql_int(filter->since_ns / NS_PER_DAY - 1), sql_text(filter->host),
			sql_ids(filter->processes_too), sql_text(filter->executable));
}

sqlite3_stmt *store_open_chunks(struct store *store, const struct store_filter *filter, const char *columns,
				const char *rest)
{
	return open_of_kinds(store, filter, SQL_IS_COUNTS("c.kind"), columns, rest);
}

sqlite3_stmt *store_open_stack_chunks(struct store *store, const struct store_filter *filter)
{
	struct store_filter owned = *filter;

	owned.binary_id = store_find_binary(store, STACKS_IDENTITY) ?: -1;
	return open_of_kinds(store, &owned, "c.kind = " SQL_STACKS,
			     "u.id, c.id, c.total, c.period, " PERIOD_IS_UNKNOWN ", c.data",
			     "ORDER BY u.event_id, u.day, u.origin_id, u.line");
}

void store_read_tallies(struct store *store, sqlite3_stmt *statement, uint64_t tallies[TALLIES])
{
	SQL_ROWS *row = statement;
	const char *name;

	for (uint64_t count; sql_read(store, row, name, count);)
		for (enum tally tally = 0; tally < TALLIES; tally++)
			if (streq(name, tally_name(tally)))
				tallies[tally] = count;
}
