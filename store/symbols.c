#include "store/symbols.h"

#include "store/sql.h"

struct named_binaries store_read_named_binaries(struct store *store, bool ranked)
{
	sqlite3_stmt *row = sql_open(
		store,
		"SELECT b.id, identity, build_id, path, coalesce(nullif(build_id, ''), code_hash, ''),"
		" iif(?1, (SELECT count_sum(samples) FROM merge_unit WHERE binary_id = b.id), 0) AS samples, names,"
		" l.owner_uid, s.owner_uid, survey_rank(s.data) >> 32 FROM binary b"
		" LEFT JOIN layout l ON l.binary_id = b.id LEFT JOIN survey s ON s.binary_id = b.id"
		" WHERE kind = 'file' ORDER BY samples DESC, b.id",
		sql_int(ranked));

	return sql_collect(store, row, named_binaries, id, identity, build_id, path, key, samples, names, owner_uid,
			   survey_owner_uid, survey_grade);
}

void store_drop_reports_of(struct store *store, struct store *staging)
{
	SQL_ROWS *row = sql_open(staging, "SELECT identity FROM binary");

	for (const char *identity; sql_read(staging, row, identity);)
		sql_run(store, "DELETE FROM report WHERE binary_id = (SELECT id FROM binary WHERE identity = ?1)",
			sql_text(identity));
}
