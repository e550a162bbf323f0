#include "store/merge/copier.h"

#include "common/base/map_number.h"
#include "store/evidence/losses.h"
#include "store/evidence/records.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sql.h"

#define MAX_PARAMETERS 19

/* Orders two copies of a process by all that may change in its row, so that only equal copies tie. */
#define PROCESS_RANK(row)                                                                                              \
	"(" row "version, ifnull((SELECT code_hash IS NOT NULL FROM binary WHERE id = " row "executable_id), -1),"     \
	" json_array((SELECT identity FROM binary WHERE id = " row "executable_id), " row "started_ns, " row           \
	"comm, " row "uid, " row "cgroup, " row "unit, " row "executable, " row "ancestors, " row "container_id, " row \
	"container, " row "image, " row "pod, " row "namespace))"

/* clang-format off */
static const struct {
	const char *column; /* by which other rows refer to it */
	const char *select, *upsert;
	const char *find; /* for an upsert that returns nothing when our row stays */
} parents[PARENTS] = {
	/* One recording may have been imported under several labels. */
	[PARENT_ORIGIN] = { "origin_id", "SELECT * FROM origin WHERE id = ?1",
		"INSERT INTO origin (uuid, kind, host_id, host_name, label, whole, own)"
		" VALUES (:uuid, :kind, :host_id, :host_name, :label, :whole, 0) ON CONFLICT DO UPDATE"
		" SET whole = max(whole, :whole), (host_name, host_id, label) = (SELECT host_name, host_id, label"
		" UNION ALL SELECT :host_name, :host_id, :label WHERE NOT own ORDER BY 1, 2, 3 LIMIT 1) RETURNING id" },
	[PARENT_EVENT] = { "event_id", "SELECT * FROM event WHERE id = ?1",
		"INSERT INTO event (name) VALUES (:name) ON CONFLICT DO UPDATE SET name = name RETURNING id" },
	[PARENT_BINARY] = { "binary_id", "SELECT * FROM binary WHERE id = ?1",
		"INSERT INTO binary (identity, kind, build_id, code_hash, path, added_ns)"
		" VALUES (:identity, :kind, :build_id, :code_hash, :path, :added_ns)"
		" ON CONFLICT DO UPDATE SET added_ns = min(added_ns, :added_ns) RETURNING id" },
	[PARENT_PROCESS] = { "process_id",
		"SELECT *, (SELECT identity FROM binary WHERE id = executable_id) AS program FROM process WHERE id = ?1",
		"INSERT INTO process (origin_id, boot_id, pid, start_ticks, variant, started_ns, comm, uid, cgroup, unit,"
		" executable, executable_id, version, ancestors, container_id, container, image, pod, namespace)"
		" VALUES (:origin_id, :boot_id, :pid, :start_ticks,"
		" :variant, :started_ns, :comm, :uid, :cgroup, :unit, :executable,"
		" (SELECT id FROM binary WHERE identity = :program), :version, :ancestors,"
		" :container_id, :container, :image, :pod, :namespace) ON CONFLICT DO UPDATE"
		" SET (started_ns, comm, uid, cgroup, unit, executable, executable_id, version, ancestors,"
		" container_id, container, image, pod, namespace) ="
		" (:started_ns, :comm, :uid, :cgroup, :unit, :executable, excluded.executable_id, :version, :ancestors,"
		" :container_id, :container, :image, :pod, :namespace)"
		" WHERE " PROCESS_RANK("excluded.") " > " PROCESS_RANK("process.") " RETURNING id",
		"SELECT id FROM process WHERE (origin_id, boot_id, pid, start_ticks, variant) ="
		" (:origin_id, :boot_id, :pid, :start_ticks, :variant)" },
	[PARENT_WINDOW] = { "window_id", "SELECT * FROM time_window WHERE id = ?1",
		"INSERT INTO time_window (origin_id, start_ns, end_ns, frequency_hz, gap_ns) VALUES (:origin_id,"
		" :start_ns, :end_ns, :frequency_hz, :gap_ns) ON CONFLICT DO UPDATE SET end_ns = end_ns RETURNING id" },
};
/* clang-format on */

/* Where each parameter of a statement, such as :name, is among the columns of the source. */
struct wiring {
	const char *text;
	int count, columns[MAX_PARAMETERS];
	enum parent parents[MAX_PARAMETERS]; /* what the column refers to, or PARENTS */
};

static struct wiring wire(struct copier *copier, sqlite3_stmt *row, const char *text)
{
	sqlite3_stmt *statement = row ? sql_open(copier->store, text) : NULL;
	struct wiring wiring = { text, sqlite3_bind_parameter_count(statement) };

	for (int i = 0; i < wiring.count; i++) {
		const char *name = sqlite3_bind_parameter_name(statement, i + 1) + 1;

		while (!streq(name, sqlite3_column_name(row, wiring.columns[i])))
			wiring.columns[i]++;
		while (wiring.parents[i] < PARENTS && !streq(name, parents[wiring.parents[i]].column))
			wiring.parents[i]++;
	}
	return wiring;
}

/* As sql_run(), in the target, with the source's current row. Ids of parents are turned into ours. */
static int64_t run_wired(struct copier *copier, sqlite3_stmt *row, const struct wiring *wiring)
{
	struct sql_value values[MAX_PARAMETERS + 1] = { 0 };

	for (int i = 0; i < wiring->count; i++) {
		values[i] = sql_column(row, wiring->columns[i]);
		if (wiring->parents[i] < PARENTS)
			values[i] = sql_int(copier_id(copier, wiring->parents[i], values[i].integer));
	}
	return sql_run_with(copier->store, wiring->text, values);
}

static int64_t run_with_row(struct copier *copier, sqlite3_stmt *row, const char *text)
{
	const struct wiring wiring = wire(copier, row, text);

	return run_wired(copier, row, &wiring);
}

void copier_copy_rows(struct copier *copier, sqlite3_stmt *select, const char *text)
{
	SQL_ROWS *row = select;
	const struct wiring wiring = wire(copier, row, text);

	while (sql_next(copier->from, row))
		run_wired(copier, row, &wiring);
}

static int64_t remember(struct map *ids, int64_t their_id, int64_t id)
{
	if (id)
		map_put_number(ids, (uint64_t)their_id, (uint64_t)id);
	return id;
}

int64_t copier_id(struct copier *copier, enum parent parent, int64_t their_id)
{
	int64_t id = (intptr_t)map_get(&copier->ids[parent], (uint64_t)their_id);

	if (id)
		return id;

	SQL_ROWS *row = sql_open(copier->from, parents[parent].select, sql_int(their_id));
	if (!sql_next(copier->from, row)) {
		if (!copier->from->failure.code)
			error_format(&copier->from->failure, -EUCLEAN,
				     "it is damaged: a row refers to one that is missing");
		return 0;
	}
	id = run_with_row(copier, row, parents[parent].upsert);
	if (!id && parents[parent].find)
		id = run_with_row(copier, row, parents[parent].find);
	return remember(&copier->ids[parent], their_id, id);
}

static void copy_counts(struct copier *copier, int64_t their_partition, int64_t our_partition)
{
	const struct sql_value *ids = SQL_VALUES(sql_int(their_partition), sql_int(our_partition));

	copier_copy_rows(copier,
			 sql_prepare(copier->from,
				     "SELECT ?2 AS ours, window_id, process_id, kind, total,"
				     " period, data, spans FROM chunk WHERE unit_id = ?1",
				     ids),
			 "INSERT INTO chunk (unit_id, window_id, process_id, kind, total, period, data, spans)"
			 " VALUES (:ours, :window_id, :process_id, :kind, :total, :period, :data, :spans)");
	copier_copy_rows(copier, sql_prepare(copier->from, "SELECT ?2 AS ours, * FROM tally WHERE unit_id = ?1", ids),
			 "INSERT INTO tally VALUES (:ours, :window_id, :name, :count)");
	copier_copy_rows(copier,
			 sql_prepare(copier->from, "SELECT ?2 AS ours, * FROM stack_page WHERE unit_id = ?1", ids),
			 "INSERT INTO stack_page VALUES (:ours, :number, :data)");
	copier_copy_rows(copier,
			 sql_prepare(copier->from, "SELECT ?2 AS ours, * FROM stack_binary WHERE unit_id = ?1", ids),
			 "INSERT INTO stack_binary VALUES (:ours, :slot, :binary_id)");
	copier_copy_rows(copier,
			 sql_prepare(copier->from, "SELECT ?2 AS ours, * FROM stack_thread WHERE unit_id = ?1", ids),
			 "INSERT INTO stack_thread VALUES (:ours, :slot, :name)");
}

/* An import has one window. Its end may be just the time of the file, so two copies of an import can differ in it. */
#define IMPORT_END                                                                                                     \
	"(SELECT max(end_ns) FROM time_window WHERE id IN (SELECT window_id FROM chunk WHERE unit_id = u.id"           \
	" UNION SELECT window_id FROM tally WHERE unit_id = u.id))"

#define OF_THE_BINARY " WHERE origin_id = :origin_id AND binary_id = :binary_id AND event_id = :event_id"

/*
 * Of two copies of a partition, the later contains the earlier: see store/counts/lines.h. The samples come first for
 * the sake of format 1, in which a restore or the size cap could raise the version of a partition that held less.
 */
void copier_copy_partition(struct copier *copier, int64_t their_id)
{
	SQL_ROWS *row = sql_open(copier->from,
				 "SELECT kind = 'import', iif(kind = 'import', ifnull(" IMPORT_END ", 0), 0) AS end_ns,"
				 " u.* FROM merge_unit u JOIN origin o ON o.id = origin_id WHERE u.id = ?1",
				 sql_int(their_id));
	bool imported;
	int64_t id = 0;

	if (!sql_read(copier->from, row, imported))
		return;
	run_with_row(copier, row,
		     imported ? "DELETE FROM merge_unit AS u" OF_THE_BINARY " AND (version, samples, day,"
				" ifnull(" IMPORT_END ", 0)) < (:version, :samples, :day, :end_ns)"
			      : "DELETE FROM merge_unit" OF_THE_BINARY " AND day = :day AND line = :line"
				" AND (samples, version, rollups) < (:samples, :version, :rollups)");
	if (!imported || !run_with_row(copier, row, "SELECT 1 FROM merge_unit" OF_THE_BINARY))
		id = run_with_row(copier, row,
				  "INSERT INTO merge_unit (origin_id, binary_id, event_id, day, version, samples, line,"
				  " rollups, run, distilled_ns) VALUES (:origin_id, :binary_id, :event_id, :day,"
				  " :version, :samples, :line, :rollups, :run, :distilled_ns)"
				  " ON CONFLICT DO NOTHING RETURNING id");
	if (id) {
		copy_counts(copier, their_id, id);
		copier->sum->partitions++;
		return;
	}

	/* A process can be renamed without a new sample in this partition. */
	SQL_ROWS *process =
		sql_open(copier->from, "SELECT DISTINCT process_id FROM chunk WHERE unit_id = ?1", sql_int(their_id));
	while (sql_read(copier->from, process, id))
		copier_id(copier, PARENT_PROCESS, id);
}

/* The hashes are computed again, so that a file cannot put other contents under one that hosts share. */
static int64_t copy_roster(struct copier *copier, int64_t their_id)
{
	int64_t id = (intptr_t)map_get(&copier->rosters, (uint64_t)their_id);
	struct cursor sites, armed, refused;

	if (id || !their_id)
		return id;

	SQL_ROWS *row = sql_open(copier->from,
				 "SELECT sites, armed, refused FROM roster r JOIN site_table s ON s.id = site_table_id"
				 " WHERE r.id = ?1",
				 sql_int(their_id));
	if (!store_require_sound(copier->from, sql_read(copier->from, row, sites, armed, refused)))
		return 0;
	id = store_add_encoded_roster(copier->store, store_add_encoded_sites(copier->store, sites), armed, refused);
	return remember(&copier->rosters, their_id, id);
}

void copier_copy_record(struct copier *copier, int64_t their_id)
{
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	SQL_ROWS *row = sql_open(copier->from, "SELECT " RECORD_KEY " FROM evidence WHERE id = ?1", sql_int(their_id));
	struct evidence_key key;

	if (!sql_read(copier->from, row, KEY_FIELDS(key)))
		return;
	store_read_record(copier->from, &key, &record);
	vec_each(period, &record.periods)
		period->roster_id = copy_roster(copier, period->roster_id);
	key.binary_id = copier_id(copier, PARENT_BINARY, key.binary_id);
	key.origin_id = copier_id(copier, PARENT_ORIGIN, key.origin_id);
	copier->sum->records += store_unite_record(copier->store, &key, &record);
}

void copier_copy_losses(struct copier *copier, const char *host, bool all)
{
	SQL_ROWS *row = sql_open(copier->from,
				 "SELECT stem, identity, origin_id, run, version, lost_ns FROM lost_evidence"
				 " WHERE ?1 IS NULL OR origin_id IN " SQL_ORIGINS_OF("?1"),
				 sql_text(host));
	struct loss loss;

	while (sql_read(copier->from, row, loss.stem, loss.identity, loss.origin_id, loss.run, loss.version,
			loss.lost_ns)) {
		if (!all && !run_with_row(copier, row, "SELECT 1 FROM binary_path WHERE " SQL_STEM " = :stem"))
			continue;
		loss.origin_id = copier_id(copier, PARENT_ORIGIN, loss.origin_id);
		copier->sum->records += store_unite_loss(copier->store, &loss);
	}
}

void copier_finish(struct copier *copier)
{
	if (copier->from->failure.code)
		copier->store->failure = copier->from->failure;
	for (int parent = 0; parent < PARENTS; parent++)
		map_clear(&copier->ids[parent]);
	map_clear(&copier->rosters);
}
