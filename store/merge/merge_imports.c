#include "store/merge/merge_imports.h"

#include "store/merge/import_forms.h"
#include "store/sql.h"
#include "store/stored_segments.h"

struct double_part {
	int64_t partition_id, origin_id, dropped_id, kept_id;
	const char *identity;
};

DEFINE_ROWS(double_parts, struct double_part)

/* A file that a provisional binary may be. */
struct candidate {
	int64_t provisional_id, real_id;
	const char *identity, *code_hash;
};

DEFINE_ROWS(candidates, struct candidate)

/*
 * Pairs of partitions of one recording that may hold the same counts, with the one to keep. Two real binaries are the
 * same part of it only if their totals agree: it may hold two builds at one path. Its text may lack the build-ids.
 * All its anonymous code is one part, with names or without.
 */
static struct double_parts find_doubles(struct store *store)
{
	sqlite3_stmt *row = sql_open(
		store,
		"WITH part AS MATERIALIZED (SELECT u.id, origin_id, event_id, binary_id, samples, identity, "
		"build_id,"
		" b.kind = 'anonymous' AS anonymous, code_hash IS NOT NULL AS real, rtrim(substr(build_id, 1, 40), "
		"'0') AS telling FROM "
		"merge_unit u"
		" JOIN binary b ON b.id = binary_id JOIN origin o ON o.id = origin_id"
		" WHERE o.kind = 'import' AND b.kind != 'unmapped')"
		" SELECT a.id AS unit, a.origin_id AS origin, a.binary_id AS dropped, b.binary_id AS kept,"
		" iif(b.real, a.identity, '') AS identity FROM part a JOIN part b USING (origin_id, event_id)"
		" WHERE iif(b.real, NOT a.real OR (a.samples = b.samples AND a.identity > b.identity),"
		" NOT a.real AND a.build_id = '' AND b.build_id != '' AND a.samples = b.samples)"
		" AND a.anonymous = b.anonymous"
		" AND iif(a.build_id != '', a.telling = b.telling, a.anonymous OR EXISTS (SELECT 1 FROM binary_path p"
		" JOIN binary_path q USING (path) WHERE p.binary_id = a.binary_id AND q.binary_id = "
		"b.binary_id))"
		" ORDER BY a.id, NOT b.real, b.identity");

	return sql_collect(store, row, double_parts, partition_id, origin_id, dropped_id, kept_id, identity);
}

static bool fits(struct store *store, const char *identity, int64_t binary_id)
{
	const struct recorded_mapping mapping = recorded_mapping_of(identity);

	return store_binary_fits(store, binary_id, &mapping);
}

static void drop_double(struct store *store, const struct double_part *pair)
{
	static const char *const steps[] = {
		/* Frames in JIT code stay in [anon]. */
		("UPDATE stack_binary SET binary_id = ?4 WHERE binary_id = ?3"
		 " AND (SELECT kind FROM binary WHERE id = ?3) != 'anonymous' AND unit_id IN (SELECT id FROM merge_unit"
		 " WHERE (origin_id, event_id) = (SELECT origin_id, event_id FROM merge_unit WHERE id = ?1))"),
		"DELETE FROM merge_unit WHERE id = ?1",
		"UPDATE process SET executable_id = ?4 WHERE origin_id = ?2 AND executable_id = ?3",
		("DELETE FROM binary WHERE id = ?3 AND code_hash IS NULL AND build_id = ''"
		 " AND NOT EXISTS (SELECT 1 FROM merge_unit WHERE binary_id = ?3)"
		 " AND NOT EXISTS (SELECT 1 FROM stack_binary WHERE binary_id = ?3)"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		sql_run(store, steps[i], sql_int(pair->partition_id), sql_int(pair->origin_id),
			sql_int(pair->dropped_id), sql_int(pair->kept_id));
}

/* A provisional binary goes to the files that have its build-id and fit its mapping, if they all have one code. */
static void settle_by_build_id(struct store *store)
{
	sqlite3_stmt *row = sql_open(
		store, "SELECT p.id AS provisional, p.identity, r.id AS real, r.code_hash FROM binary p JOIN binary r"
		       " ON r.identity > rtrim(substr(p.build_id, 1, 40), '0')"
		       " AND r.identity < rtrim(substr(p.build_id, 1, 40), '0') || 'g'"
		       " WHERE p.identity GLOB 'recorded:*' AND p.identity NOT GLOB 'recorded:*:*' AND p.build_id != "
		       "''"
		       " AND r.code_hash IS NOT NULL AND r.kind = p.kind"
		       " AND rtrim(substr(r.build_id, 1, 40), '0') = rtrim(substr(p.build_id, 1, 40), '0')"
		       " AND r.id IN (SELECT binary_id FROM layout) ORDER BY p.id, r.identity");
	CLEANUP(candidates_clear)
	struct candidates pairs = sql_collect(store, row, candidates, provisional_id, identity, real_id, code_hash);

	for (size_t next = 0; next < pairs.count;) {
		const int64_t provisional_id = pairs.items[next].provisional_id;
		const struct candidate *chosen = NULL;
		bool ambiguous = false;

		for (; next < pairs.count && pairs.items[next].provisional_id == provisional_id; next++) {
			const struct candidate *pair = &pairs.items[next];

			if (!fits(store, pair->identity, pair->real_id))
				continue;
			chosen = chosen ?: pair;
			ambiguous |= !streq(chosen->code_hash, pair->code_hash);
		}
		if (chosen && !ambiguous)
			store_move_binary(store, provisional_id, chosen->real_id);
	}
}

void store_reconcile_imports(struct store *store)
{
	store_drop_lesser_forms(store);

	CLEANUP(double_parts_clear) struct double_parts doubles = find_doubles(store);
	int64_t dropped = 0;

	vec_each(pair, &doubles) {
		if (pair->partition_id == dropped || !fits(store, pair->identity, pair->kept_id))
			continue;
		dropped = pair->partition_id;
		drop_double(store, pair);
	}
	settle_by_build_id(store);
}
