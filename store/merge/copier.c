#include "store/merge/copier.h"

#define MAX_COLUMNS 14

/* What may change in a process's row, in a form that has no ties. */
#define PROCESS_RANK(row)                                                                                              \
	"(" row "version, ifnull((SELECT code_hash IS NOT NULL FROM binary WHERE id = " row "executable_id), -1),"     \
	" json_array((SELECT identity FROM binary WHERE id = " row "executable_id), " row "started_ns, " row           \
	"comm, " row "uid, " row "cgroup, " row "unit, " row "executable, " row "ancestors))"

static const struct {
	const char *select, *upsert;
	enum parent first_column; /* what it refers to, or PARENTS */
	const char *find;	  /* for an upsert that returns nothing when ours stays */
} parents[PARENTS] = {
	/* One recording may have been imported under several labels. */
	[PARENT_ORIGIN] = { "SELECT uuid, kind, host_id, host_name, label, whole FROM origin WHERE id = ?1",
			    "INSERT INTO origin (uuid, kind, host_id, host_name, label, whole, own)"
			    " VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0) ON CONFLICT DO UPDATE SET whole = max(whole, ?6),"
			    " (host_name, host_id, label) = (SELECT host_name, host_id, label"
			    " UNION ALL SELECT ?4, ?3, ?5 WHERE NOT own ORDER BY 1, 2, 3 LIMIT 1) RETURNING id",
			    PARENTS },
	[PARENT_EVENT] = { "SELECT name FROM event WHERE id = ?1",
			   "INSERT INTO event (name) VALUES (?1) ON CONFLICT DO UPDATE SET name = name RETURNING id",
			   PARENTS },
	[PARENT_BINARY] = { "SELECT identity, kind, build_id, code_hash, path, added_ns FROM binary WHERE id = ?1",
			    "INSERT INTO binary (identity, kind, build_id, code_hash, path, added_ns)"
			    " VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET added_ns = min(added_ns, ?6) "
			    "RETURNING id",
			    PARENTS },
	[PARENT_PROCESS] = { "SELECT origin_id, boot_id, pid, start_ticks, started_ns, comm, uid, cgroup, unit,"
			     " executable, (SELECT identity FROM binary WHERE id = executable_id), version, variant,"
			     " ancestors FROM process WHERE id = ?1",
			     "INSERT INTO process (origin_id, boot_id, pid, start_ticks, started_ns, comm, uid, cgroup,"
			     " unit, executable, executable_id, version, variant, ancestors)"
			     " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
			     " (SELECT id FROM binary WHERE identity = ?11), ?12, ?13, ?14) ON CONFLICT DO UPDATE"
			     " SET (started_ns, comm, uid, cgroup, unit, executable, executable_id, version, ancestors)"
			     " = (?5, ?6, ?7, ?8, ?9, ?10, excluded.executable_id, ?12, ?14)"
			     " WHERE " PROCESS_RANK("excluded.") " > " PROCESS_RANK("process.") " RETURNING id",
			     PARENT_ORIGIN,
			     "SELECT id FROM process WHERE origin_id = ?1 AND boot_id = ?2 AND pid = ?3"
			     " AND start_ticks = ?4 AND variant = ?13" },
	[PARENT_WINDOW] = { "SELECT origin_id, start_ns, end_ns, frequency_hz, gap_ns FROM time_window WHERE id = ?1",
			    "INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz, gap_ns)"
			    " VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET end_ns = end_ns RETURNING id",
			    PARENT_ORIGIN },
};

int64_t copier_id(struct copier *copier, enum parent parent, int64_t their_id)
{
	int64_t id = (intptr_t)map_get(&copier->ids[parent], (uint64_t)their_id);

	if (id)
		return id;

	SQL_ROWS *row = sql_open(copier->from, parents[parent].select, sql_int(their_id));
	struct sql_value values[MAX_COLUMNS + 1] = { 0 };
	if (!sql_next(copier->from, row)) {
		if (!copier->from->failure.code)
			error_format(&copier->from->failure, -EUCLEAN,
				     "it is damaged: a row refers to one that is missing");
		return 0;
	}
	for (int column = 0; column < sqlite3_column_count(row); column++)
		values[column] = sql_column(row, column);
	if (parents[parent].first_column != PARENTS)
		values[0] = sql_int(copier_id(copier, parents[parent].first_column, values[0].integer));
	id = sql_run_with(copier->store, parents[parent].upsert, values);
	if (!id && parents[parent].find)
		id = sql_run_with(copier->store, parents[parent].find, values);
	if (id)
		map_put(&copier->ids[parent], (uint64_t)their_id,
			(void *)(intptr_t)id); /* NOLINT(performance-no-int-to-ptr) */
	return id;
}

static struct sql_value our_column(struct copier *copier, enum parent parent, sqlite3_stmt *row, int column)
{
	return sql_int(copier_id(copier, parent, sqlite3_column_int64(row, column)));
}

static void copy_counts(struct copier *copier, int64_t their_partition, int64_t our_partition)
{
	struct store *store = copier->store, *from = copier->from;
	SQL_ROWS *chunk = sql_open(
		from, "SELECT window_id, process_id, kind, total, period, data, spans FROM chunk WHERE unit_id = ?1",
		sql_int(their_partition));
	SQL_ROWS *tally =
		sql_open(from, "SELECT window_id, name, count FROM tally WHERE unit_id = ?1", sql_int(their_partition));

	while (sql_next(from, chunk))
		sql_run(store,
			"INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, data, spans)"
			" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
			sql_int(our_partition), our_column(copier, PARENT_WINDOW, chunk, 0),
			our_column(copier, PARENT_PROCESS, chunk, 1), sql_column(chunk, 2), sql_column(chunk, 3),
			sql_column(chunk, 4), sql_column(chunk, 5), sql_column(chunk, 6));
	while (sql_next(from, tally))
		sql_run(store, "INSERT INTO tally VALUES (?1, ?2, ?3, ?4)", sql_int(our_partition),
			our_column(copier, PARENT_WINDOW, tally, 0), sql_column(tally, 1), sql_column(tally, 2));
}

/* An import is one window, at a time that may be only that of the file. */
#define IMPORT_END                                                                                                     \
	"(SELECT max(end_ns) FROM time_window WHERE id IN (SELECT window_id FROM chunk WHERE unit_id = u.id"           \
	" UNION SELECT window_id FROM tally WHERE unit_id = u.id))"

#define OF_THE_BINARY " WHERE origin_id = ?1 AND binary_id = ?2 AND event_id = ?3"

/*
 * Of two copies of a partition, the later contains the earlier: see store/counts/lines.h. The samples come first for
 * the sake of format 1, in which a restore or the size cap could raise the version of a partition that held less.
 */
void copier_copy_partition(struct copier *copier, int64_t their_id)
{
	struct store *store = copier->store;
	SQL_ROWS *partition =
		sql_open(copier->from,
			 "SELECT origin_id, binary_id, event_id, day, version, samples, line, rollups,"
			 " iif(kind = 'import', ifnull(" IMPORT_END ", 0), NULL), run, distilled_ns FROM merge_unit u"
			 " JOIN origin o ON o.id = origin_id WHERE u.id = ?1",
			 sql_int(their_id));

	if (!sql_next(copier->from, partition))
		return;

	const struct sql_value *values = SQL_VALUES(
		our_column(copier, PARENT_ORIGIN, partition, 0), our_column(copier, PARENT_BINARY, partition, 1),
		our_column(copier, PARENT_EVENT, partition, 2), sql_column(partition, 3), sql_column(partition, 4),
		sql_column(partition, 5), sql_column(partition, 6), sql_column(partition, 7), sql_column(partition, 8),
		sql_column(partition, 9), sql_column(partition, 10));
	bool imported = values[8].type != SQLITE_NULL;
	int64_t id = 0;

	sql_run_with(store,
		     imported ? "DELETE FROM merge_unit AS u" OF_THE_BINARY
				" AND (version, samples, day, ifnull(" IMPORT_END ", 0)) < (?5, ?6, ?4, ?9)"
			      : "DELETE FROM merge_unit" OF_THE_BINARY " AND day = ?4 AND line = ?7"
				" AND (samples, version, rollups) < (?6, ?5, ?8)",
		     values);
	if (!imported || !sql_run_with(store, "SELECT 1 FROM merge_unit" OF_THE_BINARY, values))
		id = sql_run_with(store,
				  "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples, line,"
				  " rollups, run, distilled_ns) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?10, ?11)"
				  " ON CONFLICT DO NOTHING RETURNING id",
				  values);
	if (id) {
		copy_counts(copier, their_id, id);
		copier->sum->partitions++;
		return;
	}

	/* A process can be renamed without a new sample in this partition. */
	SQL_ROWS *process =
		sql_open(copier->from, "SELECT DISTINCT process_id FROM chunk WHERE unit_id = ?1", sql_int(their_id));
	while (sql_next(copier->from, process))
		our_column(copier, PARENT_PROCESS, process, 0);
}

void copier_finish(struct copier *copier)
{
	if (copier->from->failure.code)
		copier->store->failure = copier->from->failure;
	for (int parent = 0; parent < PARENTS; parent++)
		map_clear(&copier->ids[parent]);
	map_clear(&copier->rosters);
}
