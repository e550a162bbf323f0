#include "store/evidence/forget.h"

#include "store/counts/lines.h"
#include "store/evidence/evidence.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sightings.h"
#include "store/evidence/sql.h"

struct forgettable store_find_forgettable(struct store *store, const char *name)
{
	CLEANUP(row_ids_clear)
	struct row_ids named =
		sql_list_ids(store,
			     "SELECT DISTINCT binary_id FROM binary_path WHERE path = ?1"
			     " OR (?1 NOT LIKE '/%' AND substr(path, -length(?1) - 1) = '/' || ?1) ORDER BY 1",
			     sql_text(name));
	struct forgettable program = { 0 };

	if (!named.count)
		return program;

	/* All builds go together, or one's watched time would stand without what ran in another. */
	CLEANUP(related_binaries_clear) struct related_binaries related = store_related_binaries(store, *named.items);
	CLEANUP(row_ids_clear) struct row_ids others = { 0 };

	vec_push(&program.builds, *named.items);
	vec_each(item, &related) {
		struct row_ids *list = item->same_path ? &program.builds : &others;

		vec_push(list, item->id);
	}
	program.is_ambiguous = sql_run(store, "SELECT 1 FROM " SQL_IDS("?1") " WHERE value NOT IN " SQL_IDS("?2"),
				       sql_ids(&named), sql_ids(&program.builds));
	program.paths = sql_list_texts(
		store, "SELECT DISTINCT path FROM binary_path WHERE binary_id IN " SQL_IDS("?1") " ORDER BY 1",
		sql_ids(program.is_ambiguous ? &named : &program.builds));
	program.namesakes = sql_list_texts(store,
					   "SELECT DISTINCT path FROM binary_path JOIN evidence USING (binary_id)"
					   " WHERE source != " SQL_SAMPLES " AND " SQL_STANDS
					   " AND binary_id IN " SQL_IDS("?1") " ORDER BY 1",
					   sql_ids(&others));
	/* clang-format off */
	program.last_ns = sql_run(store,
		"SELECT max(end_ns) FROM (SELECT end_ns FROM evidence e JOIN watch_period ON evidence_id = e.id"
		" WHERE (loaded_ns OR starts OR elders) AND binary_id IN " SQL_IDS("?1") " UNION ALL SELECT end_ns"
		" FROM merge_unit u JOIN chunk ON unit_id = u.id JOIN time_window w ON w.id = window_id"
		" WHERE binary_id IN " SQL_IDS("?1") ")",
		sql_ids(&program.builds));
	/* clang-format on */
	return program;
}

static uint64_t withdraw_build(struct store *store, int64_t binary_id)
{
	CLEANUP(sighted_runs_clear) struct sighted_runs runs = store_list_sighted_runs(store, binary_id, NULL);
	SQL_ROWS *row =
		sql_open(store, "SELECT " RECORD_KEY ", version FROM evidence WHERE " SQL_STANDS " AND binary_id = ?1",
			 sql_int(binary_id));
	uint64_t count = 0;

	for (struct sighted_run run; sql_read(store, row, KEY_FIELDS(run.key), run.end_ns);)
		vec_push(&runs, run);
	vec_each(run, &runs) {
		map_remove(&store->probing_runs, (uint64_t)run->key.run);
		count += store_unite_record(store, &run->key, &(struct stored_record){ .withdrawn = run->end_ns });
	}
	return count;
}

uint64_t store_forget(struct store *store, const struct forgettable *program)
{
	uint64_t count = 0;

	vec_each(id, &program->builds)
		count += withdraw_build(store, *id);
	store_end_sampling_run(store);
	store_drop_unused_rosters(store);
	return count;
}

void forgettable_clear(struct forgettable *program)
{
	row_ids_clear(&program->builds);
	strings_clear(&program->paths);
	strings_clear(&program->namesakes);
}
