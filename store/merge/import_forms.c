#include "store/merge/import_forms.h"

#include "common/model/traits.h"
#include "store/sql.h"

#define FORMAT_1_UUID_LENGTH 32
/* The text of `perf script` has its times in microseconds. */
#define TIME_TOLERANCE_NS 1000

enum known_form store_find_form(struct store *store, const char *uuid, char **ret_uuid)
{
	enum known_form known = FORM_NEW;
	struct traits ours, theirs;

	if (store_has_origin(store, uuid)) {
		*ret_uuid = xstrdup(uuid);
		known = FORM_KNOWN;
	}
	if (known || !traits_parse(uuid, &ours))
		return known;

	SQL_ROWS *row =
		sql_open(store,
			 "SELECT uuid FROM origin WHERE uuid > substr(?1, 1, ?2) AND uuid < substr(?1, 1, ?2) || 'g'"
			 " AND whole AND EXISTS (SELECT 1 FROM merge_unit WHERE origin_id = origin.id)",
			 sql_text(uuid), sql_int(TRAITS_PREFIX_LENGTH));
	for (const char *other; sql_read(store, row, other);) {
		if (!traits_parse(other, &theirs) || !traits_match(&ours, &theirs))
			continue;
		if (traits_rank(&theirs) >= traits_rank(&ours)) {
			*ret_uuid = xstrdup(other);
			return FORM_KNOWN;
		}
		known = FORM_BETTER;
	}
	return known;
}

bool store_has_fingerprints(struct store *store)
{
	return sql_run(store, "SELECT 1 FROM origin WHERE kind = 'import' AND uuid NOT LIKE '%-%'");
}

char *store_find_format_1_import(struct store *store, uint64_t samples, uint64_t duration_ns)
{
	if (duration_ns <= TIME_TOLERANCE_NS)
		return NULL;

	sqlite3_stmt *row =
		sql_open(store,
			 "SELECT uuid FROM time_window w CROSS JOIN origin o ON o.id = w.origin_id"
			 " WHERE abs(end_ns - start_ns - ?2) <= ?3 AND kind = 'import' AND whole AND length(uuid) = ?4"
			 " AND ?1 = (SELECT count_sum(samples) FROM merge_unit WHERE origin_id = o.id)",
			 sql_uint(samples), sql_uint(MIN(duration_ns, COUNT_MAX / 2)), sql_int(TIME_TOLERANCE_NS),
			 sql_int(FORMAT_1_UUID_LENGTH));
	return sql_get_text(store, row);
}

static void drop_form(struct store *store, int64_t origin_id)
{
	static const char *const steps[] = {
		"DELETE FROM merge_unit WHERE origin_id = ?1",
		"DELETE FROM time_window WHERE origin_id = ?1",
		"DELETE FROM process WHERE origin_id = ?1",
		"UPDATE origin SET whole = 0 WHERE id = ?1",
		("DELETE FROM origin WHERE id = ?1 AND id NOT IN (SELECT origin_id FROM evidence)"
		 " AND id NOT IN (SELECT origin_id FROM lost_evidence)"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		sql_run(store, steps[i], sql_int(origin_id));
}

void store_drop_lesser_forms(struct store *store)
{
	SQL_ROWS *row =
		sql_open(store,
			 "SELECT a.id, a.uuid, b.uuid FROM origin a CROSS JOIN origin b"
			 " ON b.uuid > substr(a.uuid, 1, ?1) AND b.uuid < substr(a.uuid, 1, ?1) || 'g' AND b.id != a.id"
			 " WHERE a.kind = 'import' AND b.whole AND b.id IN (SELECT origin_id FROM merge_unit)",
			 sql_int(TRAITS_PREFIX_LENGTH));
	CLEANUP(row_ids_clear) struct row_ids lesser = { 0 };
	const char *a_uuid, *b_uuid;
	struct traits a, b;

	for (int64_t id; sql_read(store, row, id, a_uuid, b_uuid);)
		if (traits_parse(a_uuid, &a) && traits_parse(b_uuid, &b) && traits_match(&a, &b) &&
		    traits_rank(&a) < traits_rank(&b))
			vec_push(&lesser, id);
	vec_each(id, &lesser)
		drop_form(store, *id);
}
