#include "store/merge/merge_imports.h"

#include "store/merge/import_forms.h"
#include "store/sql.h"
#include "store/stored_segments.h"

/*
 * Pairs of units of one recording that may hold the same counts, with the one to keep. Two real binaries are the same
 * part of it only if their totals agree: it may hold two builds at one path. Its text may lack the build-ids.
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
			 " iif(b.real, a.identity, '') AS identity FROM part a JOIN part b USING (origin_id, event_id)"
			 " WHERE iif(b.real, NOT a.real OR (a.samples = b.samples AND a.identity > b.identity),"
			 " NOT a.real AND a.build_id = '' AND b.build_id != '' AND a.samples = b.samples)"
			 " AND iif(a.build_id != '', a.telling = b.telling, EXISTS (SELECT 1 FROM binary_path p"
			 " JOIN binary_path q USING (path) WHERE p.binary_id = a.binary_id AND q.binary_id = "
			 "b.binary_id))"
			 " ORDER BY a.id, NOT b.real, b.identity"));
}

static bool fits(struct store *store, const json_t *pair, const char *binary)
{
	const struct recorded_mapping mapping = recorded_mapping_of(json_get_text(pair, "identity"));

	return store_binary_fits(store, (int64_t)json_get_count(pair, binary), &mapping);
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

/* A provisional binary goes to the files that have its build-id and fit its mapping, if they all have one code. */
static void settle_by_build_id(struct store *store)
{
	json_auto_t *pairs = sql_rows_json(
		store,
		sql_open(store,
			 "SELECT p.id AS provisional, p.identity, r.id AS real, r.code_hash FROM binary p JOIN binary r"
			 " ON r.identity > rtrim(substr(p.build_id, 1, 40), '0')"
			 " AND r.identity < rtrim(substr(p.build_id, 1, 40), '0') || 'g'"
			 " WHERE p.identity GLOB 'recorded:*' AND p.identity NOT GLOB 'recorded:*:*' AND p.build_id != "
			 "''"
			 " AND r.code_hash IS NOT NULL AND r.kind = p.kind"
			 " AND rtrim(substr(r.build_id, 1, 40), '0') = rtrim(substr(p.build_id, 1, 40), '0')"
			 " AND r.id IN (SELECT binary_id FROM layout) ORDER BY p.id, r.identity"));

	for (size_t next = 0; next < json_array_size(pairs);) {
		const uint64_t provisional = json_get_count(json_array_get(pairs, next), "provisional");
		const json_t *chosen = NULL, *pair;
		bool ambiguous = false;

		for (; (pair = json_array_get(pairs, next)) && json_get_count(pair, "provisional") == provisional;
		     next++) {
			if (!fits(store, pair, "real"))
				continue;
			chosen = chosen ?: pair;
			ambiguous |= !streq(json_get_text(chosen, "code_hash"), json_get_text(pair, "code_hash"));
		}
		if (chosen && !ambiguous)
			store_move_binary(store, (int64_t)provisional, (int64_t)json_get_count(chosen, "real"));
	}
}

void store_reconcile_imports(struct store *store)
{
	store_drop_lesser_forms(store);

	json_auto_t *doubles = find_doubles(store);
	uint64_t dropped = 0;
	json_t *pair;
	size_t i;

	json_array_foreach(doubles, i, pair) {
		if (json_get_count(pair, "unit") == dropped || !fits(store, pair, "kept"))
			continue;
		dropped = json_get_count(pair, "unit");
		drop_double(store, pair);
	}
	settle_by_build_id(store);
}
