#include "daemon/store/merge_imports.h"

#include "daemon/store/imports.h"
#include "daemon/store/sql.h"

/*
 * Pairs of units of one recording that hold the same counts, with the one to keep. Two real binaries are the same part
 * of it only if their totals agree: it may hold two builds at one path.
 */
static json_t *find_doubles(struct store *store)
{
	return sql_rows_json(
		store,
		sql_open(store,
			 "WITH part AS MATERIALIZED (SELECT u.id, origin_id, event_id, binary_id, samples, identity, "
			 "build_id,"
			 " code_hash IS NOT NULL AS real, rtrim(substr(build_id, 1, 40), '0') AS telling FROM "
			 "merge_unit u"
			 " JOIN binary b ON b.id = binary_id JOIN origin o ON o.id = origin_id"
			 " WHERE o.kind = 'import' AND b.kind IN ('file', 'kernel'))"
			 " SELECT a.id AS unit, a.origin_id AS origin, a.binary_id AS dropped, b.binary_id AS kept,"
			 " min(b.identity) FROM part a JOIN part b USING (origin_id, event_id)"
			 " WHERE b.real AND (NOT a.real OR (a.samples = b.samples AND a.identity > b.identity))"
			 " AND iif(a.build_id != '', a.telling = b.telling, EXISTS (SELECT 1 FROM binary_path p"
			 " JOIN binary_path q USING (path) WHERE p.binary_id = a.binary_id AND q.binary_id = "
			 "b.binary_id))"
			 " GROUP BY a.id"));
}

static void drop_double(struct store *store, const json_t *pair)
{
	static const char *const steps[] = {
		"DELETE FROM merge_unit WHERE id = ?1",
		"UPDATE process SET executable_id = ?4 WHERE origin_id = ?2 AND executable_id = ?3",
		("DELETE FROM binary WHERE id = ?3 AND code_hash IS NULL AND build_id = ''"
		 " AND NOT EXISTS (SELECT 1 FROM merge_unit WHERE binary_id = ?3)"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		sql_run(store, steps[i], sql_uint(json_get_count(pair, "unit")),
			sql_uint(json_get_count(pair, "origin")), sql_uint(json_get_count(pair, "dropped")),
			sql_uint(json_get_count(pair, "kept")));
}

static void settle_by_build_id(struct store *store)
{
	json_auto_t *pairs = sql_rows_json(
		store,
		sql_open(store, "SELECT p.id AS provisional, r.id AS real, min(r.identity) FROM binary p JOIN binary r"
				" ON r.identity > substr(p.identity, 10) AND r.identity < substr(p.identity, 10) || 'g'"
				" WHERE p.identity GLOB 'recorded:*' AND p.build_id != '' AND r.code_hash IS NOT NULL "
				"AND r.kind = p.kind"
				" AND rtrim(substr(r.build_id, 1, 40), '0') = rtrim(substr(p.build_id, 1, 40), '0')"
				" AND r.id IN (SELECT binary_id FROM layout) GROUP BY 1 HAVING count(DISTINCT "
				"r.code_hash) = 1"));
	json_t *pair;
	size_t i;

	json_array_foreach(pairs, i, pair)
		store_move_binary(store, (int64_t)json_get_count(pair, "provisional"),
				  (int64_t)json_get_count(pair, "real"));
}

void store_reconcile_imports(struct store *store)
{
	json_auto_t *doubles = find_doubles(store);
	json_t *pair;
	size_t i;

	json_array_foreach(doubles, i, pair)
		drop_double(store, pair);
	settle_by_build_id(store);
}
