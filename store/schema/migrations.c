#include "store/schema/migrations.h"

static const struct migration_step format_1[] = {
	{ .run = migration_create_format_1 },
	{ 0 },
};

static const struct migration_step format_2[] = {
	/*
	 * A partition belongs to a line (see store/counts/lines.h), and a roll-up no longer raises its version.
	 * store/evidence/sightings.h explains `run` and `distilled_ns`.
	 */
	{ "CREATE TABLE old_unit AS SELECT * FROM merge_unit; DROP TABLE merge_unit" },
	{ "CREATE TABLE merge_unit (id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL REFERENCES origin,"
	  " binary_id INTEGER NOT NULL REFERENCES binary, event_id INTEGER NOT NULL REFERENCES event,"
	  " day INTEGER NOT NULL, version INTEGER NOT NULL, samples INTEGER NOT NULL, line INTEGER NOT NULL DEFAULT 0,"
	  " rollups INTEGER NOT NULL DEFAULT 0, run INTEGER NOT NULL DEFAULT 0, distilled_ns INTEGER NOT NULL DEFAULT "
	  "0,"
	  " UNIQUE (binary_id, event_id, day, origin_id, line)) STRICT" },
	{ "INSERT INTO merge_unit SELECT *, 0, 0, 0, 0 FROM old_unit; DROP TABLE old_unit" },

	/*
	 * A process has a row for each `variant`: each name, program, user and cgroup that it had. `ancestors` is
	 * " PID:START_TICKS" for each of them, the parent first.
	 */
	{ "CREATE TABLE old_process AS SELECT * FROM process; DROP TABLE process" },
	{ "CREATE TABLE process (id INTEGER PRIMARY KEY, origin_id INTEGER NOT NULL REFERENCES origin,"
	  " boot_id TEXT NOT NULL, pid INTEGER NOT NULL, start_ticks INTEGER NOT NULL, started_ns INTEGER,"
	  " comm TEXT NOT NULL, uid INTEGER, cgroup TEXT, unit TEXT, executable TEXT, executable_id INTEGER,"
	  " seen_ns INTEGER, version INTEGER NOT NULL DEFAULT 1, variant INTEGER NOT NULL DEFAULT 0,"
	  " ancestors TEXT NOT NULL DEFAULT '', container_id TEXT, container TEXT, image TEXT, pod TEXT,"
	  " namespace TEXT, UNIQUE (pid, start_ticks, boot_id, origin_id, variant)) STRICT" },
	{ "INSERT INTO process SELECT *, 0, '', NULL, NULL, NULL, NULL, NULL FROM old_process" },
	{ "DROP TABLE old_process" },
	{ "CREATE VIEW containers AS SELECT id AS process_id, container_id, container, image, pod, namespace"
	  " FROM process WHERE container_id IS NOT NULL" },

	/* The binaries whose samples cannot become evidence, because their function table does not decode. */
	{ "CREATE TABLE unreadable_layout (binary_id INTEGER PRIMARY KEY REFERENCES binary ON DELETE CASCADE) STRICT" },

	/* The running programs that this host has watched from their start; see seen_starts.h. */
	{ "CREATE TABLE seen_start (mark INTEGER PRIMARY KEY) STRICT" },

	/* Of a path that is watched by command or by the config file. */
	{ "CREATE TABLE watch_setting (path TEXT PRIMARY KEY, unprotected INTEGER NOT NULL, suspension TEXT,"
	  " lines INTEGER NOT NULL) STRICT, WITHOUT ROWID" },

	/* See store/retention/ages.h. `unused_ns` is by that clock too, and no longer a date. */
	{ "CREATE TABLE age_clock (id INTEGER PRIMARY KEY, now_ns INTEGER NOT NULL, offset_ns INTEGER NOT NULL,"
	  " settled_ns INTEGER NOT NULL, trial_end_ns INTEGER NOT NULL, lead_ns INTEGER NOT NULL) STRICT" },
	{ "ALTER TABLE merge_unit ADD COLUMN age_from_ns INTEGER" },
	{ "ALTER TABLE time_window ADD COLUMN age_from_ns INTEGER" },
	{ "ALTER TABLE report ADD COLUMN age_from_ns INTEGER" },
	{ "UPDATE binary SET unused_ns = NULL" },

	/* The trie of a partition of stacks, and the names that it and its chunks use; see store/stacks/trie.h. */
	{ "CREATE TABLE stack_page (unit_id INTEGER NOT NULL REFERENCES merge_unit ON DELETE CASCADE,"
	  " number INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (unit_id, number)) STRICT" },
	{ "CREATE TABLE stack_binary (unit_id INTEGER NOT NULL REFERENCES merge_unit ON DELETE CASCADE,"
	  " slot INTEGER NOT NULL, binary_id INTEGER NOT NULL REFERENCES binary, PRIMARY KEY (unit_id, slot))"
	  " STRICT, WITHOUT ROWID; CREATE INDEX stack_binary_by_binary ON stack_binary (binary_id, unit_id)" },
	{ "CREATE TABLE stack_thread (unit_id INTEGER NOT NULL REFERENCES merge_unit ON DELETE CASCADE,"
	  " slot INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (unit_id, slot), UNIQUE (unit_id, name))"
	  " STRICT, WITHOUT ROWID" },
	{ "DROP VIEW IF EXISTS binaries; CREATE VIEW binaries AS SELECT b.id AS binary_id, b.path, b.build_id,"
	  " b.identity, b.kind, (SELECT CAST(total(samples) AS INTEGER) FROM merge_unit WHERE binary_id = b.id)"
	  " AS samples FROM binary b WHERE identity != '[stacks]'" },

	/* A tally of 0 only keeps a window in which nothing ran. */
	{ "DROP VIEW IF EXISTS losses; CREATE VIEW losses AS SELECT o.host_name, w.start_ns / 1e9 AS since,"
	  " w.end_ns / 1e9 AS until, e.name AS event, t.name, t.count FROM tally t JOIN merge_unit u ON u.id = "
	  "t.unit_id"
	  " JOIN time_window w ON w.id = t.window_id JOIN event e ON e.id = u.event_id"
	  " JOIN origin o ON o.id = u.origin_id WHERE t.count > 0" },

	{ .run = migration_convert_evidence },
	{ 0 },
};

/* The list of a released format never changes. */
static const struct migration_step *const formats[] = { format_1, format_2 };

uint32_t schema_version(void)
{
	return ARRAY_SIZE(formats);
}

const struct migration_step *migration_steps(uint32_t format)
{
	return formats[format - 1];
}
