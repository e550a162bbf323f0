#include "store/retention/expire.h"

#include "store/counts/lines.h"
#include "store/evidence/losses.h"
#include "store/evidence/rosters.h"
#include "store/evidence/sightings.h"
#include "store/evidence/sql.h"

#define STEP_PARTITIONS 32
#define STEP_ROWS 2000

#define PARTITIONS " FROM merge_unit u JOIN origin o ON o.id = u.origin_id"
/*
 * When a partition's day ended, for the size cap, at the moment ?1 whose date is ?2. Other hosts' counts may have come
 * long after that, and should not push out newer ones of ours.
 */
#define DAY_END                                                                                                        \
	"min(ifnull(u.age_from_ns, ?1), iif(o.own OR o.kind = 'import', ?1 + 86400000000000,"                          \
	" ?1 + (u.day + 1) * 86400000000000 - ?2))"
/* Counts midnights, so that the partitions of one day stay together although their times differ a little. */
#define DAYS_AGO "round((?1 - ?2 % 86400000000000 - " DAY_END ") / 86400e9)"

struct row_ids store_own_origins(struct store *store)
{
	return sql_list_ids(store, "SELECT id FROM origin WHERE own");
}

static int64_t list_choices(struct store *store, const char *text, struct store_time now, int64_t age_ns,
			    struct partition_choices *choices)
{
	SQL_ROWS *row = sql_open(store, text, sql_int(now.age_ns), sql_int(now.wall_ns), sql_int(age_ns));

	for (struct partition_choice choice;
	     sql_read(store, row, choice.last_ns, choice.day, choice.origin_id, choice.line);)
		vec_push(choices, choice);
	return (int64_t)choices->count;
}

int64_t store_list_days(struct store *store, struct store_time now, int64_t age_ns, struct partition_choices *days)
{
	/* Days that were long over when a daemon first saw them need not wait. */
	return list_choices(store,
			    "SELECT max(u.age_from_ns), day, 0, 0, " DAYS_AGO " AS ago" PARTITIONS
			    " WHERE u.age_from_ns <= ?1 AND (u.age_from_ns <= ?1 - ?3 OR day < ?2 / 86400000000000 - 1)"
			    " GROUP BY ago, day ORDER BY ago DESC, day",
			    now, age_ns, days);
}

int64_t store_list_lines(struct store *store, struct store_time now, int64_t age_ns, struct partition_choices *lines)
{
	/* A roll-up can give two lines one end. Then the one whose rows came first is the older. */
	return list_choices(store,
			    "SELECT 0x7fffffffffffffff, day, o.id, line, max((SELECT max(ifnull(age_from_ns, ?1))"
			    " FROM time_window WHERE id IN (SELECT window_id FROM chunk WHERE unit_id = u.id"
			    " UNION ALL SELECT window_id FROM tally WHERE unit_id = u.id))) AS ended_ns" PARTITIONS
			    " GROUP BY 2, 3, 4 HAVING NOT ?3 OR ifnull(ended_ns < ?1 - ?3, 1)"
			    " ORDER BY min(" DAYS_AGO ") DESC, ended_ns, day, min(u.id)",
			    now, age_ns, lines);
}

static bool is_overdue(struct store *store, int64_t origin_id, int64_t end_ns, const struct store_time *overdue)
{
	return overdue &&
	       sql_run(store, "SELECT 1 FROM time_window WHERE end_ns = ?1 AND origin_id = ?2 AND age_from_ns < ?3",
		       sql_int(end_ns), sql_int(origin_id), sql_int(overdue->age_ns));
}

int64_t store_drop_partitions(struct store *store, const struct partition_choice *choice,
			      const struct store_time *overdue, int64_t *samples)
{
	SQL_ROWS *row = sql_open(
		store,
		"SELECT u.id, line, samples, binary_id IN unreadable_layout, binary_id, o.id" PARTITIONS
		" WHERE ifnull(age_from_ns, 0x7fffffffffffffff) <= ?1 AND ?2 IN (-1, day)"
		" AND (?3 IS NULL OR (o.id = ?3 AND line = ?4))",
		sql_int(choice->last_ns), sql_int(choice->day), sql_id(choice->origin_id), sql_int(choice->line));
	int64_t ids[STEP_PARTITIONS], count = 0, id, line, binary_id, origin_id;
	uint64_t own_samples;
	bool is_unreadable;

	while (count < STEP_PARTITIONS &&
	       sql_read(store, row, id, line, own_samples, is_unreadable, binary_id, origin_id)) {
		int64_t waiting_ns = store_partition_pending_ns(store, id);

		if (waiting_ns != INT64_MAX) {
			if (is_unreadable || !is_overdue(store, origin_id, waiting_ns, overdue))
				continue;
			store_break_run(store, id);
			store_note_lost_counts(store, binary_id, origin_id, overdue->wall_ns);
		}
		ids[count++] = id;
		store_close_line(store, line);
		*samples = (int64_t)count_add((uint64_t)*samples, own_samples);
	}
	sqlite3_reset(row);
	for (int64_t i = 0; i < count; i++)
		sql_run(store, "DELETE FROM merge_unit WHERE id = ?1", sql_int(ids[i]));
	return count;
}

int64_t store_drop_orphans(struct store *store, int64_t kept_since_ns)
{
	static const char *const statements[] = {
		"DELETE FROM time_window WHERE id IN (SELECT id FROM time_window w WHERE NOT EXISTS"
		" (SELECT 1 FROM chunk WHERE window_id = w.id) AND NOT EXISTS (SELECT 1 FROM tally WHERE window_id = "
		"w.id) LIMIT ?1) RETURNING 1",
		"DELETE FROM process WHERE id IN (SELECT id FROM process p WHERE NOT EXISTS"
		" (SELECT 1 FROM chunk WHERE process_id = p.id) LIMIT ?1) RETURNING 1",
		"DELETE FROM origin WHERE NOT own AND id NOT IN (SELECT origin_id FROM merge_unit)"
		" AND id NOT IN (SELECT origin_id FROM evidence) AND id NOT IN (SELECT origin_id FROM time_window)"
		" AND id NOT IN (SELECT origin_id FROM process) AND id NOT IN (SELECT origin_id FROM lost_evidence) "
		"RETURNING 1",
		"DELETE FROM report WHERE age_from_ns < ?2 OR binary_id NOT IN (SELECT binary_id FROM merge_unit) "
		"RETURNING 1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(statements); i++)
		if (sql_run(store, statements[i], sql_int(STEP_ROWS), sql_int(kept_since_ns)))
			return 1;
	return store_drop_unused_rosters(store);
}

#define HAS_COUNTS                                                                                                     \
	"(EXISTS (SELECT 1 FROM merge_unit WHERE binary_id = binary.id)"                                               \
	" OR EXISTS (SELECT 1 FROM stack_binary WHERE binary_id = binary.id))"

void store_note_unused_binaries(struct store *store, int64_t now_ns)
{
	sql_run(store,
		"UPDATE binary SET unused_ns = iif(unused_ns IS NULL, ?1, NULL) WHERE (unused_ns IS NULL) "
		"!= " HAS_COUNTS,
		sql_int(now_ns));
}

/* Such a binary must stay, or its later periods would be judged without the hits that were deleted. */
static bool is_being_probed(struct store *store, int64_t binary_id)
{
	SQL_ROWS *row = sql_open(store, "SELECT run FROM evidence WHERE binary_id = ?1 AND source = " SQL_PROBES,
				 sql_int(binary_id));

	for (uint64_t run; sql_read(store, row, run);)
		if (map_get(&store->probing_runs, run))
			return true;
	return false;
}

#define WATCHED                                                                                                        \
	"SELECT binary_id FROM evidence WHERE source != " SQL_SAMPLES                                                  \
	" UNION SELECT binary_id FROM binary_path JOIN watch USING (path)"
#define LOST "SELECT binary_id FROM named WHERE binary_id < 0"

static int64_t choose_binary(struct store *store, enum binary_worth worth, int64_t unused_ns)
{
	/* clang-format off */
	SQL_ROWS *row = sql_open(store, SQL_WITH_FAMILY(WATCHED " UNION " LOST)
		" SELECT id FROM binary WHERE unused_ns < ?2 AND NOT " HAS_COUNTS " AND ?1 = CASE"
		" WHEN id IN (" WATCHED ") THEN ?5 WHEN NOT EXISTS (SELECT 1 FROM evidence WHERE binary_id = binary.id) THEN ?3"
		" WHEN id IN " SQL_FAMILY_BUILDS " THEN ?5 ELSE ?4 END ORDER BY unused_ns, id",
		sql_int(worth), sql_int(unused_ns), sql_int(WORTH_NAMES), sql_int(WORTH_SAMPLES), sql_int(WORTH_COVERAGE));
	/* clang-format on */

	for (int64_t id; sql_read(store, row, id);)
		if (!is_being_probed(store, id))
			return id;
	return 0;
}

char *store_drop_binary(struct store *store, enum binary_worth worth, int64_t unused_ns, int64_t wall_ns)
{
	int64_t id = choose_binary(store, worth, unused_ns);

	if (!id)
		return NULL;
	if (worth == WORTH_COVERAGE)
		store_note_lost_binary(store, id, wall_ns);
	/* A later version of that record would lack what the earlier ones have. */
	if (sql_run(store, "SELECT 1 FROM evidence WHERE binary_id = ?1 AND source = " SQL_SAMPLES " AND run = ?2",
		    sql_int(id), sql_int(store->line.run)))
		store_end_sampling_run(store);

	char *identity = sql_get_text(
		store, sql_open(store, "DELETE FROM binary WHERE id = ?1 RETURNING identity", sql_int(id)));
	store_drop_unused_rosters(store);
	return identity;
}
