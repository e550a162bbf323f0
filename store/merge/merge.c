#include "store/merge/merge.h"

#include "store/catalog.h"
#include "store/evidence/evidence.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sightings.h"
#include "store/evidence/sql.h"
#include "store/evidence/watches.h"
#include "store/merge/copier.h"
#include "store/merge/merge_imports.h"

#define MAX_WARNINGS 10

#define OWN "origin_id IN (SELECT id FROM origin WHERE own)"
/* With the values of open_chosen(). */
#define CHOSEN_HOST "(?1 IS NULL OR origin_id IN (SELECT id FROM origin WHERE ?1 IN (host_id, host_name)))"
#define CHOSEN_HOST_ID "(?1 IS NULL OR origin_id IN " SQL_ORIGINS_OF("?1") ")"
#define CHOSEN_PARTITION CHOSEN_HOST " AND (?2 IS NULL OR event_id = ?2) AND day BETWEEN ?3 AND ?4"

/* Root's symbol table, then the better kind of names, then the lower user id. 3 is NAMES_SYMTAB. */
#define LAYOUT_RANK(of)                                                                                                \
	"(" of "owner_uid = 0 AND " of "names = 3, " of "names, -" of "owner_uid, length(" of "data), " of "data)"
/* One with DWARF, then the lower user id, then the better. The bytes settle a tie. */
#define SURVEY_RANK(of) "(survey_rank(" of "data) >> 32 > 0, -" of "owner_uid, survey_rank(" of "data), " of "data)"

struct merge {
	struct copier copier;
	struct store_filter filter;
};

static sqlite3_stmt *open_chosen(const struct merge *merge, const char *text)
{
	const struct store_filter *filter = &merge->filter;

	return sql_open(merge->copier.from, text, sql_text(filter->host), sql_id(filter->event_id),
			sql_int(filter->since_ns / NS_PER_DAY),
			sql_int((filter->until_ns ? filter->until_ns - 1 : INT64_MAX) / NS_PER_DAY));
}

/* A binary that this database has seen for itself keeps its path, since the file is looked for there. */
static void merge_paths(struct copier *copier, int64_t their_id, int64_t id, bool seen_here)
{
	CLEANUP(strings_clear) struct strings paths = store_read_paths(copier->from, their_id);

	vec_each(path, &paths)
		if (seen_here)
			store_add_path(copier->store, id, *path);
		else
			sql_run(copier->store, "INSERT OR IGNORE INTO binary_path VALUES (?1, ?2)", sql_int(id),
				sql_text(*path));
	if (seen_here)
		return;
	store_prefer_first_path(copier->store, id);
	/* Each file name keeps a path, since the builds of a program are found by it. */
	sql_run(copier->store,
		"DELETE FROM binary_path WHERE binary_id = ?1 AND path >= (SELECT path FROM binary_path"
		" WHERE binary_id = ?1 ORDER BY 1 LIMIT 1 OFFSET ?2)"
		" AND path NOT IN (SELECT min(path) FROM binary_path WHERE binary_id = ?1 GROUP BY " SQL_STEM ")",
		sql_int(id), sql_int(MAX_BINARY_PATHS));
}

/* It also keeps its names and its survey, unless the same owner or root has better ones. JIT names only grow. */
static void merge_names(struct copier *copier, int64_t their_id, bool seen_here)
{
	const struct sql_value *values = SQL_VALUES(sql_int(their_id), sql_int(seen_here));

	/* clang-format off */
	copier_copy_rows(copier, sql_prepare(copier->from, "SELECT l.*, ?2 AND kind != 'anonymous' AS seen"
		" FROM layout l JOIN binary b ON b.id = binary_id WHERE binary_id = ?1", values),
		"INSERT INTO layout VALUES (:binary_id, :names, :owner_uid, :data) ON CONFLICT DO UPDATE"
		" SET names = :names, owner_uid = :owner_uid, data = :data WHERE iif(:seen,"
		" :names > names AND :owner_uid IN (0, owner_uid), " LAYOUT_RANK(":") " > " LAYOUT_RANK("") ")");
	copier_copy_rows(copier, sql_prepare(copier->from, "SELECT *, ?2 AS seen FROM survey WHERE binary_id = ?1", values),
		"INSERT INTO survey VALUES (:binary_id, :owner_uid, :data) ON CONFLICT DO UPDATE"
		" SET owner_uid = :owner_uid, data = :data WHERE iif(:seen, :owner_uid IN (0, owner_uid)"
		" AND survey_rank(:data) > survey_rank(data), " SURVEY_RANK(":") " > " SURVEY_RANK("") ")");
	/* clang-format on */
}

#define IN_DAYS(start, end) end " / 86400000000000 >= ?3 AND " start " / 86400000000000 <= ?4"

/*
 * The builds that were sampled or watched under the filter, and the other builds of their programs: what ran in those
 * bears on the verdicts. A build whose evidence was withdrawn is taken too, so that the withdrawal is passed on.
 */
static void choose_binaries(struct merge *merge, const struct row_ids *binaries, struct map *chosen)
{
	struct store *from = merge->copier.from;
	CLEANUP(map_clear) struct map named = { 0 }, related = { 0 };
	CLEANUP(row_ids_clear) struct row_ids active = { 0 }, idle = { 0 };
	/* clang-format off */
	SQL_ROWS *row = open_chosen(merge,
		"SELECT binary_id, max(active) FROM (SELECT binary_id, " CHOSEN_PARTITION " AS active FROM merge_unit"
		" WHERE " CHOSEN_HOST_ID " UNION ALL SELECT s.binary_id, " CHOSEN_PARTITION " FROM stack_binary s"
		" JOIN merge_unit u ON u.id = unit_id WHERE " CHOSEN_HOST_ID " UNION ALL SELECT binary_id, NOT " SQL_STANDS
		" OR (" IN_DAYS("time_ns", "time_ns") " AND (?2 IS NULL OR source != " SQL_SAMPLES "))"
		" OR EXISTS (SELECT 1 FROM watch_period WHERE evidence_id = e.id AND " IN_DAYS("start_ns", "end_ns") ")"
		" FROM evidence e WHERE " CHOSEN_HOST_ID ") GROUP BY 1");
	/* clang-format on */
	bool is_active;

	if (binaries) {
		/* Lost samples may have been of these binaries, and are counted in the partitions of [unmapped]. */
		const int64_t lossy_id = sql_run(from, "SELECT binary_id FROM tally JOIN merge_unit u ON u.id = unit_id"
						       " WHERE name != 'filtered' LIMIT 1");

		store_add_related(from, binaries, &named);
		if (lossy_id)
			map_put(&named, (uint64_t)lossy_id, &named);
	}
	for (int64_t id; sql_read(from, row, id, is_active);) {
		if (binaries && !map_get(&named, (uint64_t)id))
			continue;
		if (!is_active) {
			vec_push(&idle, id);
			continue;
		}
		map_put(chosen, (uint64_t)id, chosen);
		vec_push(&active, id);
	}
	if (idle.count)
		store_add_related(from, &active, &related);
	vec_each(id, &idle)
		if (map_get(&related, (uint64_t)*id))
			map_put(chosen, (uint64_t)*id, chosen);
}

static void merge_binaries(struct merge *merge, const struct row_ids *binaries)
{
	struct copier *copier = &merge->copier;
	CLEANUP(map_clear) struct map chosen = { 0 }, seen_here = { 0 };
	SQL_ROWS *row = sql_open(copier->from, "SELECT id FROM binary ORDER BY id");

	choose_binaries(merge, binaries, &chosen);
	if (sql_run(copier->store, "SELECT 1 FROM origin WHERE own"))
		sql_collect_set(copier->store,
				sql_open(copier->store, "SELECT binary_id FROM merge_unit WHERE " OWN
							" UNION SELECT binary_id FROM evidence WHERE " OWN),
				&seen_here);
	for (int64_t their_id; sql_read(copier->from, row, their_id);) {
		if (!map_get(&chosen, (uint64_t)their_id))
			continue;

		int64_t id = copier_id(copier, PARENT_BINARY, their_id);
		merge_paths(copier, their_id, id, map_get(&seen_here, (uint64_t)id));
		merge_names(copier, their_id, map_get(&seen_here, (uint64_t)id));
	}
}

bool merge_has_binary(const struct merge *merge, int64_t their_id)
{
	return map_get(&merge->copier.ids[PARENT_BINARY], (uint64_t)their_id);
}

/* The rows are an id and a binary. */
static void merge_rows(struct merge *merge, const char *text, void (*copy)(struct copier *copier, int64_t their_id))
{
	SQL_ROWS *row = open_chosen(merge, text);

	for (int64_t id, binary_id;
	     !merge->copier.store->failure.code && sql_read(merge->copier.from, row, id, binary_id);)
		if (merge_has_binary(merge, binary_id))
			copy(&merge->copier, id);
}

/* A recording of which a snapshot holds only some partitions must not count as imported. */
static void mark_partial_imports(struct copier *copier)
{
	copier_copy_rows(copier,
			 sql_open(copier->from, "SELECT uuid, count(*) AS partitions FROM merge_unit"
						" JOIN origin o ON o.id = origin_id WHERE kind = 'import' GROUP BY 1"),
			 "UPDATE origin SET whole = 0 WHERE uuid = :uuid"
			 " AND :partitions > (SELECT count(*) FROM merge_unit WHERE origin_id = origin.id)");
}

struct merge *store_merge(struct store *store, struct store *from, const struct store_filter *filter,
			  const struct row_ids *binaries, struct absorbed *sum)
{
	struct merge *merge = xcalloc(1, sizeof(*merge));

	*merge = (struct merge){ { store, from, sum }, *filter };
	merge_binaries(merge, binaries);
	/* A daemon takes its own counts and evidence too: after a restore from a backup, it may lack some. */
	merge_rows(merge, "SELECT id, binary_id FROM merge_unit WHERE " CHOSEN_PARTITION, copier_copy_partition);
	merge_rows(merge, "SELECT id, binary_id FROM evidence WHERE " CHOSEN_HOST_ID, copier_copy_record);
	copier_copy_losses(&merge->copier, filter->host, !binaries);
	if (!binaries)
		copier_copy_rows(&merge->copier, sql_open(from, SQL_TARGET_MEMBERS),
				 "INSERT OR IGNORE INTO watch_setting VALUES (:path, 0, NULL, 0)");
	if (binaries || filter->event_id || filter->since_ns || filter->until_ns)
		mark_partial_imports(&merge->copier);
	return merge;
}

void merge_update_record(void *context, const struct evidence_key *their_key, struct stored_record *record)
{
	struct merge *merge = context;
	struct copier *copier = &merge->copier;
	struct evidence_key key = *their_key;

	if (merge->filter.host && !sql_run(copier->from, "SELECT ?1 IN " SQL_ORIGINS_OF("?2"), sql_int(key.origin_id),
					   sql_text(merge->filter.host)))
		return;
	key.binary_id = copier_id(copier, PARENT_BINARY, key.binary_id);
	key.origin_id = copier_id(copier, PARENT_ORIGIN, key.origin_id);
	store_put_sample_marks(copier->store, &key, &record->marks, record->version);
}

void merge_free(struct merge *merge)
{
	copier_finish(&merge->copier);
	free(merge);
}

void store_merge_all(struct store *store, struct store *from, struct absorbed *sum)
{
	merge_free(store_merge(store, from, &(struct store_filter){ 0 }, NULL, sum));
	store_reconcile_imports(store);
	sql_script(store, "DELETE FROM time_window AS w WHERE NOT EXISTS (SELECT 1 FROM chunk WHERE window_id = w.id)"
			  " AND NOT EXISTS (SELECT 1 FROM tally WHERE window_id = w.id);"
			  "DELETE FROM process AS p WHERE NOT EXISTS (SELECT 1 FROM chunk WHERE process_id = p.id)");
	store_drop_unused_rosters(store);
}

/* The rows of `profctl hosts`. */
#define HOSTS                                                                                                          \
	"(SELECT DISTINCT host_id, host_name FROM origin WHERE id IN (SELECT origin_id FROM merge_unit"                \
	" UNION SELECT origin_id FROM time_window UNION SELECT origin_id FROM evidence))"

struct store_contents store_count_contents(struct store *store)
{
	return (struct store_contents){
		.hosts = sql_run(store, "SELECT count(*) FROM " HOSTS),
		.binaries = sql_run(store, "SELECT count(*) FROM binary WHERE id IS NOT " SQL_STACKS_BINARY),
		.samples = sql_run(store, "SELECT count_sum(samples) FROM merge_unit")
	};
}

struct strings store_warn_of_shared_ids(struct store *store)
{
	return sql_list_texts(store,
			      "SELECT printf('the host id %s comes with %d names, such as %s and %s, and deadcode takes"
			      " them for one host; unless it was renamed, give each machine its own host_id',"
			      " host_id, count(*), min(host_name), max(host_name)) FROM " HOSTS
			      " GROUP BY host_id HAVING count(*) > 1 ORDER BY count(*) DESC, host_id LIMIT ?1",
			      sql_int(MAX_WARNINGS));
}
