#include "daemon/store/absorb.h"

#include "daemon/store/catalog.h"
#include "daemon/store/evidence.h"
#include "daemon/store/imports.h"
#include "daemon/store/sql.h"

/* The rows that others refer to. Each is copied when it is first needed. */
enum parent {
	ORIGIN,
	EVENT,
	BINARY,
	PROCESS,
	WINDOW,
	PARENTS,
	NO_PARENT = PARENTS,
};

#define MAX_COLUMNS 12

static const struct {
	const char *select, *upsert;
	enum parent first_column; /* what it refers to */
} parents[PARENTS] = {
	[ORIGIN] = { "SELECT uuid, kind, host_id, host_name, label FROM origin WHERE id = ?1",
		     "INSERT INTO origin (uuid, kind, host_id, host_name, label, own) VALUES (?1, ?2, ?3, ?4, ?5, 0)"
		     " ON CONFLICT DO UPDATE SET uuid = uuid RETURNING id",
		     NO_PARENT },
	[EVENT] = { "SELECT name FROM event WHERE id = ?1",
		    "INSERT INTO event (name) VALUES (?1) ON CONFLICT DO UPDATE SET name = name RETURNING id",
		    NO_PARENT },
	[BINARY] = { "SELECT identity, kind, build_id, code_hash, path FROM binary WHERE id = ?1",
		     "INSERT INTO binary (identity, kind, build_id, code_hash, path) VALUES (?1, ?2, ?3, ?4, ?5)"
		     " ON CONFLICT DO UPDATE SET path = path RETURNING id",
		     NO_PARENT },
	[PROCESS] = { "SELECT origin_id, boot_id, pid, start_ticks, started_ns, comm, uid, cgroup, unit, executable,"
		      " (SELECT identity FROM binary WHERE id = executable_id) FROM process WHERE id = ?1",
		      "INSERT INTO process (origin_id, boot_id, pid, start_ticks, started_ns, comm, uid, cgroup, unit,"
		      " executable, executable_id) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
		      " (SELECT id FROM binary WHERE identity = ?11))"
		      " ON CONFLICT DO UPDATE SET executable_id = ifnull(executable_id, excluded.executable_id) "
		      "RETURNING id",
		      ORIGIN },
	[WINDOW] = { "SELECT origin_id, start_ns, end_ns, frequency_hz, gap_ns FROM time_window WHERE id = ?1",
		     "INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz, gap_ns) VALUES (?1, ?2, ?3, "
		     "?4, ?5)"
		     " ON CONFLICT DO UPDATE SET end_ns = end_ns RETURNING id",
		     ORIGIN },
};

struct absorbing {
	struct store *store, *from;
	struct map ids[PARENTS];  /* the source's id to ours */
	struct map known_imports; /* the source's origins that we have already */
	struct absorbed *sum;
};

static int64_t our_id(struct absorbing *absorbing, enum parent parent, int64_t their_id)
{
	int64_t id = (intptr_t)map_get(&absorbing->ids[parent], (uint64_t)their_id);

	if (id)
		return id;

	SQL_ROWS *row = sql_open(absorbing->from, parents[parent].select, sql_int(their_id));
	struct sql_value values[MAX_COLUMNS + 1] = { 0 };
	if (!sql_next(absorbing->from, row)) {
		if (!absorbing->from->failure.code)
			error_format(&absorbing->from->failure, -EUCLEAN,
				     "it is damaged: a row refers to one that is missing");
		return 0;
	}
	for (int column = 0; column < sqlite3_column_count(row); column++)
		values[column] = sql_column(row, column);
	if (parents[parent].first_column != NO_PARENT)
		values[0] = sql_int(our_id(absorbing, parents[parent].first_column, values[0].integer));
	id = sql_run_with(absorbing->store, parents[parent].upsert, values);
	if (id)
		map_put(&absorbing->ids[parent], (uint64_t)their_id,
			(void *)(intptr_t)id); /* NOLINT(performance-no-int-to-ptr) */
	return id;
}

static struct sql_value our_column(struct absorbing *absorbing, enum parent parent, sqlite3_stmt *row, int column)
{
	return sql_int(our_id(absorbing, parent, sqlite3_column_int64(row, column)));
}

static void absorb_survey(struct absorbing *absorbing, int64_t their_id, int64_t id)
{
	SQL_ROWS *survey =
		sql_open(absorbing->from, "SELECT owner_uid, data FROM survey WHERE binary_id = ?1", sql_int(their_id));

	if (!sql_next(absorbing->from, survey))
		return;

	struct sql_value data = sql_column(survey, 1);
	store_offer_survey(absorbing->store, id, sqlite3_column_int64(survey, 0),
			   &(struct bytes){ (uint8_t *)data.data, (size_t)data.integer });
}

static void absorb_binary(struct absorbing *absorbing, int64_t their_id)
{
	struct store *store = absorbing->store, *from = absorbing->from;
	SQL_ROWS *path = sql_open(from, "SELECT path FROM binary_path WHERE binary_id = ?1", sql_int(their_id));
	SQL_ROWS *layout =
		sql_open(from, "SELECT names, owner_uid, data FROM layout WHERE binary_id = ?1", sql_int(their_id));
	int64_t id = our_id(absorbing, BINARY, their_id);

	while (sql_next(from, path))
		store_add_path(store, id, sql_column_text(path, 0));
	absorb_survey(absorbing, their_id, id);
	if (!sql_next(from, layout))
		return;

	struct sql_value data = sql_column(layout, 2);
	store_offer_layout(store, id, sqlite3_column_int(layout, 0), sqlite3_column_int64(layout, 1),
			   &(struct bytes){ (uint8_t *)data.data, (size_t)data.integer });
	absorbing->sum->named_binaries += store_settle_binary(store, id, from);
}

/* A recording that we have adds nothing but files, whichever binaries it was bound to this time. */
static void absorb_binaries(struct absorbing *absorbing)
{
	SQL_ROWS *origin = sql_open(absorbing->from, "SELECT id, uuid FROM origin WHERE kind = 'import'");
	SQL_ROWS *binary = sql_open(absorbing->from, "SELECT b.id, l.binary_id, u.origin_id FROM binary b"
						     " LEFT JOIN layout l ON l.binary_id = b.id"
						     " LEFT JOIN merge_unit u ON u.binary_id = b.id GROUP BY 1, 3");

	while (sql_next(absorbing->from, origin))
		if (store_has_origin(absorbing->store, sql_column_text(origin, 1)))
			map_put(&absorbing->known_imports, sql_column_count(origin, 0), absorbing);
		else
			sql_run(absorbing->store,
				"UPDATE origin SET added_ns = strftime('%s') * 1000000000 WHERE uuid = ?1",
				sql_column(origin, 1));
	while (sql_next(absorbing->from, binary))
		if (!map_get(&absorbing->ids[BINARY], sql_column_count(binary, 0)) &&
		    (sql_column_count(binary, 1) || !map_get(&absorbing->known_imports, sql_column_count(binary, 2))))
			absorb_binary(absorbing, sqlite3_column_int64(binary, 0));
}

static void absorb_counts(struct absorbing *absorbing, int64_t their_unit, int64_t our_unit)
{
	struct store *store = absorbing->store, *from = absorbing->from;
	SQL_ROWS *chunk = sql_open(
		from, "SELECT window_id, process_id, kind, total, period, data, spans FROM chunk WHERE unit_id = ?1",
		sql_int(their_unit));
	SQL_ROWS *tally =
		sql_open(from, "SELECT window_id, name, count FROM tally WHERE unit_id = ?1", sql_int(their_unit));

	while (sql_next(from, chunk))
		sql_run(store,
			"INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, data, spans)"
			" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
			sql_int(our_unit), our_column(absorbing, WINDOW, chunk, 0),
			our_column(absorbing, PROCESS, chunk, 1), sql_column(chunk, 2), sql_column(chunk, 3),
			sql_column(chunk, 4), sql_column(chunk, 5), sql_column(chunk, 6));
	while (sql_next(from, tally))
		sql_run(store, "INSERT INTO tally VALUES (?1, ?2, ?3, ?4)", sql_int(our_unit),
			our_column(absorbing, WINDOW, tally, 0), sql_column(tally, 1), sql_column(tally, 2));
}

/* The highest version of a unit replaces the others. */
static void absorb_unit(struct absorbing *absorbing, sqlite3_stmt *unit)
{
	const struct sql_value *values = SQL_VALUES(
		our_column(absorbing, ORIGIN, unit, 1), our_column(absorbing, BINARY, unit, 2),
		our_column(absorbing, EVENT, unit, 3), sql_column(unit, 4), sql_column(unit, 5), sql_column(unit, 6));

	sql_run_with(absorbing->store,
		     "DELETE FROM merge_unit WHERE origin_id = ?1 AND binary_id = ?2 AND event_id = ?3 AND day = ?4"
		     " AND version < ?5",
		     values);

	int64_t id = sql_run_with(absorbing->store,
				  "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples)"
				  " VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING RETURNING id",
				  values);
	if (id)
		absorb_counts(absorbing, sqlite3_column_int64(unit, 0), id);
	absorbing->sum->units += id != 0;
}

static void absorb_watch(struct absorbing *absorbing, int64_t their_record, int64_t our_record)
{
	struct store *store = absorbing->store, *from = absorbing->from;
	SQL_ROWS *period = sql_open(from,
				    "SELECT start_ns, end_ns, state, loaded_ns, starts, elders FROM watch_period"
				    " WHERE evidence_id = ?1",
				    sql_int(their_record));
	SQL_ROWS *copy =
		sql_open(from, "SELECT path FROM unwatched_copy WHERE evidence_id = ?1", sql_int(their_record));

	while (sql_next(from, period))
		sql_run(store, "INSERT INTO watch_period VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", sql_int(our_record),
			sql_column(period, 0), sql_column(period, 1), sql_column(period, 2), sql_column(period, 3),
			sql_column(period, 4), sql_column(period, 5));
	while (sql_next(from, copy))
		sql_run(store, "INSERT INTO unwatched_copy VALUES (?1, ?2)", sql_int(our_record), sql_column(copy, 0));
}

/* The same for a record of evidence. The marks of one that brings nothing new are never read. */
static void absorb_record(struct absorbing *absorbing, sqlite3_stmt *record)
{
	struct store *store = absorbing->store, *from = absorbing->from;
	struct sql_value binary = our_column(absorbing, BINARY, record, 1);
	struct sql_value origin = our_column(absorbing, ORIGIN, record, 2);
	const struct sql_value *key = SQL_VALUES(binary, origin, sql_column(record, 3), sql_column(record, 4));

	if (sql_run_with(
		    store,
		    "SELECT 1 FROM evidence WHERE binary_id = ?1 AND origin_id = ?2 AND source = ?3 AND version >= ?4",
		    key))
		return;

	SQL_ROWS *body = sql_open(from,
				  "SELECT time_ns, e.marks, armed, ifnull(r.marks, x'') FROM evidence e"
				  " LEFT JOIN roster r ON r.id = e.roster_id WHERE e.id = ?1",
				  sql_column(record, 0));
	if (!sql_next(from, body))
		return;

	struct sql_value roster = sql_column(body, 3);
	sql_run_with(store, "DELETE FROM evidence WHERE binary_id = ?1 AND origin_id = ?2 AND source = ?3", key);
	absorb_watch(
		absorbing, sqlite3_column_int64(record, 0),
		sql_run(store,
			"INSERT INTO evidence (binary_id, origin_id, source, version, time_ns, marks, armed, roster_id)"
			" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) RETURNING id",
			binary, origin, key[2], key[3], sql_column(body, 0), sql_column(body, 1), sql_column(body, 2),
			sql_id(store_add_roster(store, roster.data, (size_t)roster.integer))));
	absorbing->sum->records++;
}

static void absorb_evidence(struct absorbing *absorbing)
{
	SQL_ROWS *record = sql_open(absorbing->from, "SELECT id, binary_id, origin_id, source, version FROM evidence");

	while (!absorbing->store->failure.code && sql_next(absorbing->from, record))
		absorb_record(absorbing, record);
	store_drop_unused_rosters(absorbing->store);
}

void store_absorb(struct store *store, struct store *from, struct absorbed *sum)
{
	struct absorbing absorbing = { store, from, .sum = sum };
	SQL_ROWS *unit =
		sql_open(from, "SELECT id, origin_id, binary_id, event_id, day, version, samples FROM merge_unit");

	absorb_binaries(&absorbing);
	while (!store->failure.code && sql_next(from, unit))
		if (!map_get(&absorbing.known_imports, sql_column_count(unit, 1)))
			absorb_unit(&absorbing, unit);
	absorb_evidence(&absorbing);
	if (from->failure.code)
		store->failure = from->failure;
	for (int parent = 0; parent < PARENTS; parent++)
		map_clear(&absorbing.ids[parent]);
	map_clear(&absorbing.known_imports);
}
