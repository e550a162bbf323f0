#include "store/evidence/surveys.h"

#include "common/model/survey_rank.h"
#include "store/sql.h"

bool store_offer_survey(struct store *store, int64_t binary_id, int64_t owner_uid, const struct bytes *data)
{
	sql_run(store,
		"INSERT INTO survey VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET owner_uid = ?2, data = ?3"
		" WHERE iif(?2 = owner_uid, survey_rank(?3) >= survey_rank(data), ?2 = 0)",
		sql_int(binary_id), sql_int(owner_uid), sql_blob(data->items, data->count));
	return sql_run(store, "SELECT owner_uid = ?2 FROM survey WHERE binary_id = ?1", sql_int(binary_id),
		       sql_int(owner_uid));
}

void store_read_survey(struct store *store, int64_t binary_id, struct bytes *out)
{
	sql_get_blob(store, sql_open(store, "SELECT data FROM survey WHERE binary_id = ?1", sql_int(binary_id)), out);
}

/* -1 without a survey. */
static int64_t grade_of(struct store *store, const char *identity)
{
	return sql_run(store,
		       "SELECT 1 + (survey_rank(data) >> 32) FROM binary b JOIN survey ON binary_id = b.id"
		       " WHERE identity = ?1",
		       sql_text(identity)) -
	       1;
}

bool store_survey_lacks_dwarf(struct store *store, const char *identity)
{
	return !(grade_of(store, identity) & ~SURVEY_GRADE_BLOCKS);
}

bool store_survey_has_blocks(struct store *store, const char *identity)
{
	return grade_of(store, identity) >= SURVEY_GRADE_BLOCKS;
}
