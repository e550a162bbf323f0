/* The step that gives a database the tables of evidence of format 2. */
#include "store/evidence/losses.h"
#include "store/evidence/rosters.h"
#include "store/schema/evidence_format_1.h"
#include "store/schema/migrations.h"

static const char set_aside[] = "CREATE TABLE old_evidence AS SELECT * FROM evidence;"
				"CREATE TABLE old_roster AS SELECT * FROM roster;"
				"CREATE TABLE old_period AS SELECT * FROM watch_period;"
				"CREATE TABLE old_copy AS SELECT * FROM unwatched_copy;"
				"CREATE INDEX old_roster_by_id ON old_roster (id);"
				"CREATE INDEX old_period_by_record ON old_period (evidence_id, start_ns);"
				"CREATE INDEX old_copy_by_record ON old_copy (evidence_id, path)";

static const char tables[] =
	"DROP TABLE unwatched_copy; DROP TABLE watch_period; DROP TABLE evidence; DROP TABLE roster;"

	"CREATE TABLE site_table (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, sites BLOB NOT NULL) STRICT;"

	"CREATE TABLE roster (id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE,"
	" site_table_id INTEGER NOT NULL REFERENCES site_table, armed BLOB NOT NULL, refused BLOB NOT NULL) STRICT;"

	/* store/evidence/records.h explains the versions. */
	"CREATE TABLE evidence (id INTEGER PRIMARY KEY, binary_id INTEGER NOT NULL REFERENCES binary ON DELETE CASCADE,"
	" origin_id INTEGER NOT NULL REFERENCES origin, source INTEGER NOT NULL, run INTEGER NOT NULL,"
	" version INTEGER NOT NULL, withdrawn INTEGER NOT NULL, time_ns INTEGER NOT NULL,"
	" UNIQUE (binary_id, origin_id, source, run)) STRICT;"

	/* A record's marks are the union of its batches. */
	"CREATE TABLE mark_batch (id INTEGER PRIMARY KEY,"
	" evidence_id INTEGER NOT NULL REFERENCES evidence ON DELETE CASCADE, marks BLOB NOT NULL) STRICT;"
	"CREATE INDEX mark_batch_by_evidence ON mark_batch (evidence_id);"

	"CREATE TABLE watch_period (evidence_id INTEGER NOT NULL REFERENCES evidence ON DELETE CASCADE,"
	" position INTEGER NOT NULL, version INTEGER NOT NULL, roster_id INTEGER REFERENCES roster,"
	" start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, state INTEGER NOT NULL, loaded_ns INTEGER NOT NULL,"
	" starts INTEGER NOT NULL, elders INTEGER NOT NULL, PRIMARY KEY (evidence_id, position)) STRICT, WITHOUT ROWID;"
	"CREATE INDEX watch_period_by_roster ON watch_period (roster_id) WHERE roster_id IS NOT NULL;"

	"CREATE TABLE unwatched_copy (evidence_id INTEGER NOT NULL REFERENCES evidence ON DELETE CASCADE,"
	" path TEXT NOT NULL, PRIMARY KEY (evidence_id, path)) STRICT, WITHOUT ROWID;"

	/* See store/evidence/losses.h. */
	"CREATE TABLE lost_evidence (id INTEGER PRIMARY KEY, stem TEXT NOT NULL, identity TEXT NOT NULL,"
	" origin_id INTEGER NOT NULL REFERENCES origin, run INTEGER NOT NULL, version INTEGER NOT NULL,"
	" lost_ns INTEGER NOT NULL, UNIQUE (stem, identity, origin_id, run)) STRICT";

static void read_periods(struct store *store, int64_t id, struct watch_periods *periods)
{
	SQL_ROWS *row =
		sql_open(store,
			 "SELECT max(start_ns, 0), max(end_ns, start_ns, 0), min(state, ?2), max(loaded_ns, 0), starts,"
			 " elders FROM old_period WHERE evidence_id = ?1 ORDER BY start_ns",
			 sql_int(id), sql_int(WATCH_FAILED));

	for (struct watch_period p = { 0 };
	     sql_read(store, row, p.start_ns, p.end_ns, p.state, p.loaded_ns, p.starts, p.unseen_starts);)
		vec_push(periods, p);
}

/* Returns false, and stores nothing of it, if the record is damaged. */
static bool convert_record(struct store *store, int64_t id, struct evidence_key key, struct format_1_record old,
			   struct cursor marks, struct map *rosters)
{
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };
	CLEANUP(watch_periods_clear) struct watch_periods periods = { 0 };

	read_periods(store, id, &periods);
	record.copies =
		sql_list_texts(store, "SELECT path FROM old_copy WHERE evidence_id = ?1 ORDER BY 1", sql_int(id));
	old.periods = periods;
	old.has_copies = record.copies.count;
	key.source = old.source;
	key.run = format_1_run(&old);
	if (old.source >= EVIDENCE_SOURCES || !marks_decode(marks, &record.marks) ||
	    !format_1_convert(store, &old, rosters, &record))
		return false;
	store_unite_record(store, &key, &record);
	return true;
}

/* A damaged record must not keep the rest of the database from opening. It counts as lost. */
static void convert_records(struct store *store)
{
	SQL_ROWS *row =
		sql_open(store, "SELECT e.id, binary_id, origin_id, source, version, max(time_ns, 0), e.marks, armed,"
				" r.marks, r.id FROM old_evidence e LEFT JOIN old_roster r ON r.id = roster_id");
	CLEANUP(map_clear) struct map rosters = { 0 };
	VEC(struct evidence_key) damaged = { 0 };
	struct format_1_record old = { 0 };
	struct evidence_key its = { 0 };
	struct cursor marks;

	for (int64_t id, roster_id; sql_read(store, row, id, its.binary_id, its.origin_id, old.source, old.version,
					     old.time_ns, marks, old.arming_times, old.roster, roster_id);) {
		old.roster_key = (uint64_t)roster_id;
		if (!convert_record(store, id, its, old, marks, &rosters))
			vec_push(&damaged, its);
	}
	vec_each(key, &damaged)
		store_note_lost_counts(store, key->binary_id, key->origin_id, clock_wall_ns());
	vec_clear(&damaged);
	store_drop_unused_rosters(store);
}

void migration_convert_evidence(struct store *store)
{
	bool has_records = sql_run(store, "SELECT 1 FROM evidence LIMIT 1");

	if (has_records)
		sql_script(store, set_aside);
	sql_script(store, tables);
	if (!has_records)
		return;
	convert_records(store);
	sql_script(store, "DROP TABLE old_evidence; DROP TABLE old_roster; DROP TABLE old_period; DROP TABLE old_copy");
}
