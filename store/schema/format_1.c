/* The tables and views as the first release made them. This text never changes; migrations.c lists what came later. */
#include "store/schema/migrations.h"

static const char *const statements[] = {
	/* Where counts come from: one daemon's database ('live'), one file ('import') or a server's 'sum'. */
	"CREATE TABLE origin (id INTEGER PRIMARY KEY, uuid TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,"
	" own INTEGER NOT NULL, host_id TEXT NOT NULL, host_name TEXT NOT NULL, label TEXT NOT NULL,"
	" added_ns INTEGER NOT NULL DEFAULT (CAST(strftime('%s') AS INTEGER) * 1000000000),"
	" whole INTEGER NOT NULL DEFAULT 1) STRICT",

	"CREATE TABLE event (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT",

	/* code_hash is NULL while the identity is provisional. Threads hold ids between transactions: none is reused.
	 */
	"CREATE TABLE binary (id INTEGER PRIMARY KEY AUTOINCREMENT, identity TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,"
	" build_id TEXT NOT NULL, code_hash TEXT, path TEXT NOT NULL, unused_ns INTEGER,"
	" added_ns INTEGER NOT NULL DEFAULT 0) STRICT",

	"CREATE TABLE binary_path (binary_id INTEGER NOT NULL REFERENCES binary ON DELETE CASCADE,"
	" path TEXT NOT NULL, PRIMARY KEY (binary_id, path)) STRICT, WITHOUT ROWID",

	"CREATE TABLE layout (binary_id INTEGER PRIMARY KEY REFERENCES binary ON DELETE CASCADE,"
	" names INTEGER NOT NULL, owner_uid INTEGER NOT NULL, data BLOB NOT NULL) STRICT",

	/* seen_ns is when it was last sampled, or NULL once it cannot be folded. The PID -1 stands for those that were.
	 */
	"CREATE TABLE process (id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL REFERENCES origin,"
	" boot_id TEXT NOT NULL, pid INTEGER NOT NULL, start_ticks INTEGER NOT NULL, started_ns INTEGER,"
	" comm TEXT NOT NULL, uid INTEGER, cgroup TEXT, unit TEXT, executable TEXT, executable_id INTEGER,"
	" seen_ns INTEGER, version INTEGER NOT NULL DEFAULT 1, UNIQUE (pid, start_ticks, boot_id, origin_id)) STRICT",

	/* gap_ns is the time between the parts of a rolled-up window. */
	"CREATE TABLE time_window (id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL REFERENCES origin,"
	" start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, frequency_hz INTEGER NOT NULL,"
	" gap_ns INTEGER NOT NULL DEFAULT 0, UNIQUE (end_ns, start_ns, frequency_hz, origin_id, gap_ns)) STRICT",

	/* What merging takes or leaves whole. `samples` is the sum of its IP chunks. */
	"CREATE TABLE merge_unit (id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL REFERENCES origin,"
	" binary_id INTEGER NOT NULL REFERENCES binary, event_id INTEGER NOT NULL REFERENCES event,"
	" day INTEGER NOT NULL, version INTEGER NOT NULL, samples INTEGER NOT NULL,"
	" UNIQUE (binary_id, event_id, day, origin_id)) STRICT",

	"CREATE TABLE chunk (id INTEGER PRIMARY KEY, unit_id INTEGER NOT NULL REFERENCES merge_unit ON DELETE CASCADE,"
	" window_id INTEGER NOT NULL, process_id INTEGER NOT NULL, kind INTEGER NOT NULL, total INTEGER NOT NULL,"
	" period INTEGER NOT NULL, spans BLOB, data BLOB NOT NULL) STRICT",
	"CREATE INDEX chunk_by_unit ON chunk (unit_id, window_id)",
	"CREATE INDEX chunk_by_process ON chunk (process_id, unit_id)",
	"CREATE INDEX chunk_by_window ON chunk (window_id)",

	/* Counts without an address belong to the partition of [unmapped], so that they merge like the rest. */
	"CREATE TABLE tally (unit_id INTEGER NOT NULL REFERENCES merge_unit ON DELETE CASCADE,"
	" window_id INTEGER NOT NULL, name TEXT NOT NULL, count INTEGER NOT NULL,"
	" PRIMARY KEY (unit_id, window_id, name)) STRICT, WITHOUT ROWID",
	"CREATE INDEX tally_by_window ON tally (window_id)",

	/* What was given up to stay under the size cap. */
	"CREATE TABLE cap_cost (name TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID",

	/* `stamp` changes whenever the counts behind the report do, and begins with their sum. */
	"CREATE TABLE report (binary_id INTEGER NOT NULL REFERENCES binary ON DELETE CASCADE, method TEXT NOT NULL,"
	" stamp TEXT NOT NULL, computed_ns INTEGER NOT NULL, reply TEXT NOT NULL, UNIQUE (binary_id, method)) STRICT",

	"CREATE TABLE survey (binary_id INTEGER PRIMARY KEY REFERENCES binary ON DELETE CASCADE,"
	" owner_uid INTEGER NOT NULL, data BLOB NOT NULL) STRICT",

	"CREATE TABLE roster (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, marks BLOB NOT NULL) STRICT",

	/* Merging takes or leaves a record whole, but for the `marks` of probes. They are those of what ran. */
	"CREATE TABLE evidence (id INTEGER PRIMARY KEY, binary_id INTEGER NOT NULL REFERENCES binary ON DELETE CASCADE,"
	" origin_id INTEGER NOT NULL REFERENCES origin, source INTEGER NOT NULL, version INTEGER NOT NULL,"
	" time_ns INTEGER NOT NULL, roster_id INTEGER REFERENCES roster, armed BLOB NOT NULL DEFAULT x'',"
	" marks BLOB NOT NULL, UNIQUE (binary_id, origin_id, source)) STRICT",
	"CREATE INDEX evidence_by_roster ON evidence (roster_id) WHERE roster_id IS NOT NULL",

	"CREATE TABLE watch_period (evidence_id INTEGER NOT NULL REFERENCES evidence ON DELETE CASCADE,"
	" start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, state INTEGER NOT NULL, loaded_ns INTEGER NOT NULL,"
	" starts INTEGER NOT NULL, elders INTEGER NOT NULL, PRIMARY KEY (evidence_id, start_ns)) STRICT, WITHOUT ROWID",

	"CREATE TABLE unwatched_copy (evidence_id INTEGER NOT NULL REFERENCES evidence ON DELETE CASCADE,"
	" path TEXT NOT NULL, PRIMARY KEY (evidence_id, path)) STRICT, WITHOUT ROWID",

	/* What `profctl watch` has asked of this database's daemon. */
	"CREATE TABLE watch (path TEXT PRIMARY KEY, added_ns INTEGER NOT NULL) STRICT, WITHOUT ROWID",

	"CREATE VIEW hosts AS SELECT DISTINCT host_id, host_name FROM origin",

	"CREATE VIEW binaries AS SELECT b.id AS binary_id, b.path, b.build_id, b.identity, b.kind,"
	" (SELECT CAST(total(samples) AS INTEGER) FROM merge_unit WHERE binary_id = b.id) AS samples FROM binary b",

	"CREATE VIEW processes AS SELECT p.id AS process_id, o.host_name, p.pid, p.comm, p.uid, p.cgroup, p.unit,"
	" p.executable, p.started_ns / 1e9 AS started FROM process p JOIN origin o ON o.id = p.origin_id",

	"CREATE VIEW samples AS SELECT o.host_name, w.start_ns / 1e9 AS since, w.end_ns / 1e9 AS until, w.frequency_hz,"
	" e.name AS event, c.process_id, p.pid, p.comm, p.unit, u.binary_id, b.path, b.kind, c.total AS samples,"
	" c.period FROM chunk c JOIN merge_unit u ON u.id = c.unit_id JOIN time_window w ON w.id = c.window_id"
	" JOIN process p ON p.id = c.process_id JOIN binary b ON b.id = u.binary_id JOIN event e ON e.id = u.event_id"
	" JOIN origin o ON o.id = u.origin_id WHERE c.kind = 0",

	"CREATE VIEW losses AS SELECT o.host_name, w.start_ns / 1e9 AS since, w.end_ns / 1e9 AS until,"
	" e.name AS event, t.name, t.count FROM tally t JOIN merge_unit u ON u.id = t.unit_id"
	" JOIN time_window w ON w.id = t.window_id JOIN event e ON e.id = u.event_id JOIN origin o ON o.id = "
	"u.origin_id",

	"CREATE VIEW reports AS SELECT r.binary_id, b.path, r.method, r.computed_ns / 1e9 AS computed,"
	" json_extract(r.reply, '$.result') AS result FROM report r JOIN binary b ON b.id = r.binary_id",
};

void migration_create_format_1(struct store *store)
{
	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		sql_script(store, statements[i]);
}
