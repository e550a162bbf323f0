#include "store/evidence/surveys.h"

#include "store/sql.h"

/* As for names: one with DWARF, then the lower user id, then the better. The bytes settle a tie. */
#define MERGE_ORDER(owner, data) "(survey_rank(" data ") >> 32 > 0, -" owner ", survey_rank(" data "), " data ")"

bool store_offer_survey(struct store *store, int64_t binary_id, int64_t owner_uid, const struct bytes *data)
{
	sql_run(store,
		"INSERT INTO survey VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET owner_uid = ?2, data = ?3"
		" WHERE iif(?2 = owner_uid, survey_rank(?3) >= survey_rank(data), ?2 = 0)",
		sql_int(binary_id), sql_int(owner_uid), sql_blob(data->items, data->count));
	return sql_run(store, "SELECT owner_uid = ?2 FROM survey WHERE binary_id = ?1", sql_int(binary_id),
		       sql_int(owner_uid));
}

void store_merge_survey(struct store *store, int64_t binary_id, struct store *from, int64_t their_id, bool seen_here)
{
	SQL_ROWS *row = sql_open(from, "SELECT owner_uid, data FROM survey WHERE binary_id = ?1", sql_int(their_id));

	if (sql_next(from, row))
		sql_run(store,
			"INSERT INTO survey VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET owner_uid = ?2, data = ?3"
			" WHERE iif(?4, ?2 IN (0, owner_uid) AND survey_rank(?3) > survey_rank(data), " MERGE_ORDER(
				"?2", "?3") " > " MERGE_ORDER("owner_uid", "data") ")",
			sql_int(binary_id), sql_column(row, 0), sql_column(row, 1), sql_int(seen_here));
}

void store_read_survey(struct store *store, int64_t binary_id, struct bytes *out)
{
	SQL_ROWS *row = sql_open(store, "SELECT data FROM survey WHERE binary_id = ?1", sql_int(binary_id));

	if (sql_next(store, row)) {
		struct sql_value data = sql_column(row, 0);

		bytes_append(out, data.data, (size_t)data.integer);
	}
}
