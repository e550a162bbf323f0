#include "store/evidence/losses.h"
#include "store/evidence/records.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sql.h"
#include "store/merge/copier.h"

/* The hashes are made anew, so a file cannot put other contents under one that hosts share. */
static int64_t copy_roster(struct copier *copier, int64_t their_id)
{
	int64_t id = (intptr_t)map_get(&copier->rosters, (uint64_t)their_id);

	if (id || !their_id)
		return id;

	SQL_ROWS *row = sql_open(copier->from,
				 "SELECT sites, armed, refused FROM roster r JOIN site_table s ON s.id = site_table_id"
				 " WHERE r.id = ?1",
				 sql_int(their_id));
	if (!store_require_sound(copier->from, sql_next(copier->from, row)))
		return 0;
	id = store_add_encoded_roster(copier->store, store_add_encoded_sites(copier->store, sql_column_cursor(row, 0)),
				      sql_column_cursor(row, 1), sql_column_cursor(row, 2));
	if (id)
		map_put(&copier->rosters, (uint64_t)their_id,
			(void *)(intptr_t)id); /* NOLINT(performance-no-int-to-ptr) */
	return id;
}

void copier_copy_record(struct copier *copier, int64_t their_id)
{
	SQL_ROWS *row = sql_open(copier->from, "SELECT binary_id, origin_id, source, run FROM evidence WHERE id = ?1",
				 sql_int(their_id));
	CLEANUP(stored_record_clear) struct stored_record record = { 0 };

	if (!sql_next(copier->from, row))
		return;

	struct evidence_key key = { sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
				    (enum evidence_source)sql_column_count(row, 2), sqlite3_column_int64(row, 3) };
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

	while (sql_next(copier->from, row)) {
		if (!all &&
		    !sql_run(copier->store, "SELECT 1 FROM binary_path WHERE " SQL_STEM " = ?1", sql_column(row, 0)))
			continue;
		copier->sum->records += store_unite_loss(
			copier->store, &(struct loss){ sql_column_text(row, 0), sql_column_text(row, 1),
						       copier_id(copier, PARENT_ORIGIN, sqlite3_column_int64(row, 2)),
						       sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
						       sqlite3_column_int64(row, 5) });
	}
}
