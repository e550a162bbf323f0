#include "store/evidence/sightings.h"

#include "store/counts/chunk.h"
#include "store/counts/lines.h"
#include "store/evidence/sql.h"

#define TAKEN_NS "max(u.distilled_ns, ifnull(max(e.version, e.withdrawn), 0))"

/* The partition is u, its chunk c and the window w. Pulled sums are left out, as their evidence was pulled too. */
#define NEW_CHUNKS                                                                                                     \
	" FROM merge_unit u LEFT JOIN evidence e ON e.binary_id = u.binary_id AND e.origin_id = u.origin_id"           \
	" AND e.source = " SQL_SAMPLES " AND e.run = u.run"                                                            \
	" CROSS JOIN chunk c ON c.unit_id = u.id CROSS JOIN time_window w ON w.id = c.window_id"                       \
	" WHERE u.day >= " TAKEN_NS " / 86400000000000 - 1 AND w.end_ns > " TAKEN_NS                                   \
	" AND (SELECT kind FROM origin WHERE id = u.origin_id) != 'sum'"

struct sighted_runs store_list_sighted_runs(struct store *store, int64_t binary_id, const char *host)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT u.origin_id, u.run, max(w.end_ns)" NEW_CHUNKS " AND u.binary_id = ?1"
				 " AND (?2 IS NULL OR +u.origin_id IN " SQL_ORIGINS_OF("?2") ") GROUP BY 1, 2",
				 sql_int(binary_id), sql_text(host));
	struct sighted_runs runs = { 0 };
	struct sighted_run run = { { binary_id, .source = EVIDENCE_SAMPLES } };

	while (sql_read(store, row, run.key.origin_id, run.key.run, run.end_ns))
		vec_push(&runs, run);
	return runs;
}

void store_walk_sightings(struct store *store, const struct evidence_key *run,
			  bool (*visit)(void *context, const struct sighting *sighting), void *context)
{
	SQL_ROWS *row = sql_open(store,
				 "SELECT w.start_ns, w.end_ns, c.kind, c.data, c.id" NEW_CHUNKS
				 " AND u.binary_id = ?1 AND u.origin_id = ?2 AND u.run = ?3",
				 sql_int(run->binary_id), sql_int(run->origin_id), sql_int(run->run));
	struct sighting sighting;

	for (int64_t id; sql_read(store, row, sighting.start_ns, sighting.end_ns, sighting.kind, sighting.chunk, id);)
		if ((sighting.kind >= COUNT_KINDS && sighting.kind != CHUNK_FRAMES) || !visit(context, &sighting))
			sql_refuse_chunk(store, id);
}

void store_put_sample_marks(struct store *store, const struct evidence_key *key, const struct marks *marks,
			    int64_t end_ns)
{
	store_unite_record(store, key, &(struct stored_record){ end_ns, .time_ns = end_ns, .marks = *marks });
}

struct row_ids store_sighted_binaries(struct store *store)
{
	return sql_list_ids(store, "SELECT id FROM binary b JOIN layout l ON l.binary_id = b.id WHERE kind = 'file'"
				   " AND EXISTS (SELECT 1" NEW_CHUNKS " AND u.binary_id = b.id)");
}

#define FIRST_NEW_END                                                                                                  \
	"SELECT ifnull(min(w.end_ns), ?2)" NEW_CHUNKS " AND EXISTS (SELECT 1 FROM binary b"                            \
	" JOIN layout l ON l.binary_id = b.id WHERE b.id = u.binary_id AND kind = 'file')"

int64_t store_first_pending_ns(struct store *store, int64_t origin_id)
{
	return sql_run(store, FIRST_NEW_END " AND u.origin_id = ?1 AND u.binary_id NOT IN unreadable_layout",
		       sql_int(origin_id), sql_int(INT64_MAX));
}

int64_t store_partition_pending_ns(struct store *store, int64_t partition_id)
{
	return sql_run(store, FIRST_NEW_END " AND u.id = ?1", sql_int(partition_id), sql_int(INT64_MAX));
}

void store_break_run(struct store *store, int64_t partition_id)
{
	if (sql_run(store, "SELECT run = ?2 FROM merge_unit WHERE id = ?1", sql_int(partition_id),
		    sql_int(store->line.run)))
		store_end_sampling_run(store);
	sql_run(store,
		"UPDATE merge_unit AS u SET run = ?2, distilled_ns = max(distilled_ns, ifnull((SELECT max(version, "
		"withdrawn)"
		" FROM evidence WHERE (binary_id, origin_id, source, run) = (u.binary_id, u.origin_id, " SQL_SAMPLES
		", u.run)), 0))"
		" WHERE (binary_id, origin_id, run) = (SELECT binary_id, origin_id, run FROM merge_unit WHERE id = ?1)",
		sql_int(partition_id), sql_int(store_draw_number(store)));
}

void store_note_unreadable(struct store *store, const struct row_ids *ids)
{
	sql_run(store, "DELETE FROM unreadable_layout WHERE binary_id NOT IN " SQL_IDS("?1"), sql_ids(ids));

	SQL_ROWS *added =
		sql_open(store,
			 "INSERT OR IGNORE INTO unreadable_layout SELECT id FROM binary"
			 " WHERE id IN " SQL_IDS("?1") " RETURNING (SELECT path FROM binary WHERE id = binary_id)",
			 sql_ids(ids));
	for (const char *path; sql_read(store, added, path);)
		log_line("the stored function table of %s cannot be read, so its samples are kept and do not expire; "
			 "profd reads the file again when it samples it after a restart",
			 path);
}

struct binary_matches store_list_unreadable(struct store *store)
{
	sqlite3_stmt *row = sql_open(
		store, "SELECT path, build_id FROM binary WHERE id IN unreadable_layout ORDER BY path, identity");

	return sql_collect(store, row, binary_matches, path, build_id);
}
