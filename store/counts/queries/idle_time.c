#include "store/counts/queries/idle_time.h"

#include <math.h>

#include "common/model/window/process.h"
#include "store/counts/queries/query.h"

struct sampled_window {
	int64_t id, origin_id;
	double start_ns, end_ns, gap_ns;
};

struct timeline {
	VEC(struct sampled_window) windows; /* in the order of the uses */
	struct map ids;
	size_t next; /* those before it are of earlier origins or times */
};

static void timeline_clear(struct timeline *timeline)
{
	vec_clear(&timeline->windows);
	map_clear(&timeline->ids);
}

/* A start of profd that never saw the selection may have been sampling something else, so its windows are left out. */
static void read_timeline(struct store *store, const struct store_filter *filter, const struct row_ids *runs,
			  struct timeline *timeline)
{
	/* clang-format off */
	SQL_ROWS *row = sql_open(store,
		"WITH ours AS MATERIALIZED (SELECT origin_id, min(day) AS first_day, max(day) AS last_day FROM merge_unit"
		" WHERE run IN " SQL_IDS("?1") " GROUP BY 1),"
		" others AS MATERIALIZED (SELECT u.id FROM merge_unit u JOIN ours USING (origin_id)"
		" WHERE day BETWEEN max(first_day, ?2 / 86400000000000 - 1) AND last_day AND run NOT IN " SQL_IDS("?1") ")"
		" SELECT w.id, origin_id, start_ns, end_ns, gap_ns FROM time_window w JOIN ours USING (origin_id)"
		" WHERE end_ns > max(start_ns, ?2) AND start_ns < ifnull(?3, end_ns)"
		" AND (start_ns / 2 + end_ns / 2) / 86400000000000 BETWEEN first_day AND last_day"
		" AND w.id NOT IN (SELECT window_id FROM chunk WHERE unit_id IN others"
		" UNION ALL SELECT window_id FROM tally WHERE unit_id IN others) ORDER BY 2, 3",
		sql_ids(runs), sql_int(filter->since_ns), sql_id(filter->until_ns ?: filter->future_ns));
	/* clang-format on */

	for (struct sampled_window w; sql_read(store, row, w.id, w.origin_id, w.start_ns, w.end_ns, w.gap_ns);) {
		vec_push(&timeline->windows, w);
		map_put(&timeline->ids, (uint64_t)w.id, timeline);
	}
}

/* Calls must come in the timeline's order. */
static double sampled_seconds(struct timeline *timeline, int64_t origin_id, double from_ns, double to_ns)
{
	double sum_ns = 0;

	for (size_t i = timeline->next; from_ns < to_ns && i < timeline->windows.count; i++) {
		const struct sampled_window *w = &timeline->windows.items[i];

		if (w->origin_id > origin_id || (w->origin_id == origin_id && w->start_ns >= to_ns))
			break;
		if (w->origin_id < origin_id || w->end_ns <= from_ns)
			timeline->next += i == timeline->next;
		else if (w->gap_ns < w->end_ns - w->start_ns)
			sum_ns += (MIN(w->end_ns, to_ns) - MAX(w->start_ns, from_ns)) *
				  (1 - w->gap_ns / MAX(w->end_ns - w->start_ns, 1));
	}
	return sum_ns / 1e9;
}

/* Whether the selection has counts in an origin from before its period. `origins` remembers the answers. */
static bool is_older(struct store *store, const struct store_filter *filter, int64_t origin_id, struct map *origins)
{
	struct store_filter earlier = *filter;

	earlier.since_ns = 0;
	earlier.until_ns = filter->since_ns;
	if (filter->since_ns && !map_put(origins, UINT64_MAX, origins))
		sql_collect_set(store, store_open_chunks(store, &earlier, "DISTINCT u.origin_id", "AND w.end_ns <= ?8"),
				origins);
	return map_get(origins, (uint64_t)origin_id);
}

void store_find_idle_time(struct store *store, const struct store_filter *filter, enum idle_rule rule,
			  struct window_uses *uses)
{
	const bool has_period = rule == IDLE_IN_PERIOD && (filter->since_ns || filter->until_ns);
	CLEANUP(timeline_clear) struct timeline timeline = { 0 };
	CLEANUP(map_clear) struct map older = { 0 };
	double reached_ns = 0;

	if (!uses->runs.count)
		return;
	read_timeline(store, filter, &uses->runs, &timeline);
	vec_each(use, uses) {
		const int64_t origin_id = use->origin_id;
		const bool is_first = use == uses->items || use[-1].origin_id != origin_id;

		reached_ns = is_first ? (double)filter->since_ns : reached_ns;

		const double born_ns = MIN(MAX((double)use->started_ns, reached_ns), use->first_ns);
		const double unborn = sampled_seconds(&timeline, origin_id, reached_ns, born_ns);

		/* A start may be known a tick late. */
		const double early = use->started_ns < use->end_ns
					     ? ((double)use->started_ns - NS_PER_TICK - use->first_ns) / 1e9
					     : 0;
		const bool is_new =
			is_first && (unborn > 0 || early > 0) && !is_older(store, filter, origin_id, &older);

		use->idle_before = sampled_seconds(&timeline, origin_id, born_ns, use->first_ns) +
				   (rule == IDLE_IN_PERIOD && !is_new ? unborn : 0);
		if (map_get(&timeline.ids, (uint64_t)use->id)) {
			const double length_ns = MAX((double)use->end_ns - (double)use->start_ns, 1);
			const double between_ns =
				(use->last_ns - use->first_ns) * (1 - (double)use->gap_ns / length_ns);

			use->idle_within = MAX(between_ns / 1e9 - use->seconds, 0);
		}
		if (is_new && early > 0 && early < use->seconds)
			use->seconds -= early;
		reached_ns = MAX(reached_ns, use->last_ns);
		if (has_period && (use == vec_last(uses) || use[1].origin_id != origin_id))
			use->idle_after = sampled_seconds(&timeline, origin_id, reached_ns,
							  filter->until_ns ? (double)filter->until_ns : INFINITY);
	}
}
