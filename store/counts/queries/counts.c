/* The counts themselves, and the events and processes that have them. */
#include <inttypes.h>

#include "common/base/text/quantity.h"
#include "store/counts/chunk_sum.h"
#include "store/counts/queries/query.h"

void store_read_last_runs(struct store *store, const struct store_filter *filter, struct last_runs *runs)
{
	const int64_t future_ns = filter->until_ns ?: clock_wall_ns() + CLOCK_SKEW_NS;
	CLEANUP(freep)
	char *columns = xasprintf("u.binary_id, u.origin_id, max(iif(w.start_ns < %" PRId64 ", w.end_ns, 1)),"
				  " max(ifnull((SELECT started_ns FROM process WHERE id = c.process_id), w.start_ns) *"
				  " (w.start_ns < %" PRId64 ")),"
				  " max(u.binary_id IS (SELECT executable_id FROM process WHERE id = c.process_id))",
				  future_ns, future_ns);
	SQL_ROWS *row = store_open_chunks(store, filter, columns, "GROUP BY 1, 2 ORDER BY 1, 2");

	for (struct last_run run;
	     sql_read(store, row, run.binary_id, run.origin_id, run.sampled_ns, run.started_ns, run.is_program);)
		vec_push(runs, run);
}

struct stored_events store_read_events(struct store *store, const struct store_filter *filter)
{
	sqlite3_stmt *row = store_open_chunks(store, filter,
					      "u.event_id, (SELECT name FROM event WHERE id = u.event_id), " SQL_TOTAL(
						      SQL_IP) ", max(c.kind != " SQL_IP ")",
					      "GROUP BY 1 ORDER BY 3 DESC, 2");

	return sql_collect(store, row, stored_events, id, name, samples, has_branches);
}

bool store_has_counts(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row = store_open_chunks(store, filter, "1", "LIMIT 1");

	return sql_next(store, row);
}

struct stored_processes store_read_processes(struct store *store, const struct store_filter *filter, uint64_t limit)
{
	SQL_ROWS *row =
		store_open_chunks(store, filter, "c.process_id, " SQL_TOTAL(SQL_IP),
				  "GROUP BY 1 ORDER BY 2 DESC, (SELECT printf('%20d %20d %20d %s', started_ns, pid, "
				  "start_ticks, uuid || variant)"
				  " FROM process p JOIN origin o ON o.id = p.origin_id WHERE p.id = c.process_id)");
	struct stored_processes processes = { 0 };
	struct stored_process p;

	for (int64_t id; processes.count < limit && sql_read(store, row, id, p.samples);) {
		SQL_ROWS *found =
			sql_open(store,
				 "SELECT nullif(pid, -1), comm, uid, cgroup, unit, executable, host_name, started_ns"
				 " FROM process p JOIN origin o ON o.id = p.origin_id WHERE p.id = ?1",
				 sql_int(id));
		SQL_ROWS *names = sql_open(
			store, "SELECT container_id, container, image, pod, namespace FROM process WHERE id = ?1",
			sql_int(id));

		if (sql_read_into(store, names, &processes.texts,
				  SQL_PLACES(p., container_id, container, image, pod, namespace)) &&
		    sql_read_into(store, found, &processes.texts,
				  SQL_PLACES(p., pid, comm, uid, cgroup, unit, executable, host, started_ns)))
			vec_push(&processes, p);
	}
	return processes;
}

struct program_starts store_read_program_starts(struct store *store, const struct store_filter *filter)
{
	sqlite3_stmt *row = store_open_chunks(
		store, filter,
		"(SELECT host_name FROM origin WHERE id = u.origin_id),"
		" (SELECT executable FROM process WHERE id = c.process_id),"
		" (SELECT executable_id FROM process WHERE id = c.process_id) AS program,"
		" max(ifnull((SELECT started_ns FROM process WHERE id = c.process_id), 0), min(w.start_ns))",
		"GROUP BY c.process_id HAVING program IS NOT NULL"
		" ORDER BY 4, (SELECT started_ns FROM process WHERE id = c.process_id), c.process_id");

	return sql_collect(store, row, program_starts, host, path, binary_id, started_ns);
}

struct row_ids store_find_users_of_binary(struct store *store, const struct store_filter *filter)
{
	CLEANUP(freep)
	char *rest = xasprintf("AND %" PRId64 " IN (u.binary_id, (SELECT executable_id FROM process"
			       " WHERE id = c.process_id)) GROUP BY 1",
			       filter->binary_id);
	struct store_filter any_binary = *filter;
	struct row_ids ids = { 0 };

	any_binary.binary_id = 0;

	SQL_ROWS *row = store_open_chunks(store, &any_binary, "c.process_id", rest);
	for (int64_t id; sql_read(store, row, id);)
		vec_push(&ids, id);
	return ids;
}

void store_refuse_queried_chunk(struct store *store, int64_t id)
{
	error_format(&store->failure, -EUCLEAN,
		     "database %s: chunk %" PRId64 " is damaged; --since and --until can leave its time out",
		     store->path, id);
}

void store_read_profile(struct store *store, const struct store_filter *filter, struct profile *ret)
{
	SQL_ROWS *row =
		store_open_chunks(store, filter, "c.kind, c.total, c.period, c.data, c.id, " PERIOD_IS_UNKNOWN, "");
	struct chunk_sum sums[COUNT_KINDS];
	struct cursor data;
	uint64_t kind, total;
	bool is_unknown;
	double period;

	for (kind = 0; kind < COUNT_KINDS; kind++)
		sums[kind] = (struct chunk_sum){ .kind = kind };
	for (int64_t id; sql_read(store, row, kind, total, period, data, id, is_unknown);) {
		if (kind >= COUNT_KINDS || !total)
			store_refuse_queried_chunk(store, id);
		else if (!filter->unwanted[kind])
			chunk_sum_add(&sums[kind], data,
				      is_unknown ? assumed_period(&filter->assumed, kind) : period / (double)total, id);
	}
	for (kind = 0; kind < COUNT_KINDS; kind++) {
		ret->kinds[kind] = chunk_sum_finish(&sums[kind]);
		if (sums[kind].damaged_id)
			store_refuse_queried_chunk(store, sums[kind].damaged_id);
	}
}
