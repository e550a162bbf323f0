#include "store/counts/queries/window_uses.h"

#include "store/counts/queries/query.h"
#include "store/counts/spans.h"

void window_uses_clear(struct window_uses *uses)
{
	vec_clear(&uses->runs);
	vec_clear(uses);
}

/* Spans do not say where the gaps of their window were, so those are taken as spread evenly. */
static void place_counts(struct window_use *use, struct cursor stored)
{
	const double length_ns = (double)use->end_ns - (double)use->start_ns;
	const double sampled_ns = length_ns - (double)use->gap_ns, ns_per_ms = 1e6 * length_ns / MAX(sampled_ns, 1);
	CLEANUP(spans_clear) struct spans spans = { 0 };

	spans_add(&spans, stored, 0);
	use->seconds = spans.count ? (double)spans_unite(&spans) / 1e3 : sampled_ns / 1e9;
	use->first_ns = (double)use->start_ns + (spans.count ? (double)spans.items->start_ms * ns_per_ms : 0);
	use->last_ns = (double)use->start_ns + (spans.count ? (double)vec_last(&spans)->end_ms * ns_per_ms : length_ns);
}

static void add_runs(struct row_ids *runs, struct map *seen, const char *list)
{
	for (char *end; *list; list = end + !!*end) {
		const int64_t run = strtoll(list, &end, 10);

		if (run && !map_put(seen, (uint64_t)run, seen))
			vec_push(runs, run);
	}
}

struct window_uses store_read_window_uses(struct store *store, const struct store_filter *filter)
{
	/* clang-format off */
	SQL_ROWS *row = store_open_chunks(store, filter,
		"w.id, w.origin_id, w.start_ns, w.end_ns, w.gap_ns, w.frequency_hz,"
		" min(ifnull((SELECT iif(pid = -1, w.end_ns, started_ns) FROM process WHERE id = c.process_id), 0)),"
		" ifnull((SELECT end_ns FROM time_window p WHERE +origin_id = w.origin_id"
		" AND end_ns BETWEEN w.start_ns - 1000000000 AND w.start_ns AND id != w.id"
		" AND EXISTS (SELECT 1 FROM chunk WHERE window_id = p.id) ORDER BY 1 DESC LIMIT 1), 0),"
		" spans_union(c.spans), " SQL_TOTAL(SQL_IP) ", total(c.period) FILTER (WHERE c.kind = " SQL_IP "),"
		" total(c.period) FILTER (WHERE c.kind = " SQL_IP " AND " PERIOD_IS_UNKNOWN "), group_concat(DISTINCT u.run)",
		"GROUP BY w.id ORDER BY 2, 3");
	/* clang-format on */
	CLEANUP(map_clear) struct map seen = { 0 };
	struct window_uses uses = { 0 };
	struct window_use use = { 0 };

	for (struct cursor spans;
	     sql_read(store, row, use.id, use.origin_id, use.start_ns, use.end_ns, use.gap_ns, use.frequency_hz,
		      use.started_ns, use.previous_end_ns, spans, use.samples);) {
		place_counts(&use, spans);
		use.weight = sqlite3_column_double(row, 10) +
			     sqlite3_column_double(row, 11) * (assumed_period(&filter->assumed, COUNT_IP) - 1);
		add_runs(&uses.runs, &seen, sql_column_text(row, 12));
		vec_push(&uses, use);
	}
	return uses;
}

struct sampled_period store_sum_period(struct store *store, const struct store_filter *filter,
				       const struct window_uses *uses)
{
	int64_t since_ns = INT64_MAX, until_ns = 0, frequency_hz = -1;
	CLEANUP(row_ids_clear) struct row_ids windows = { 0 };
	double seconds = 0, paced_seconds = 0;
	bool is_paced = true;

	vec_each(use, uses) {
		paced_seconds += use->samples / (double)MAX(use->frequency_hz, 1);
		is_paced &= use->frequency_hz > 0 || use->samples <= 0;
		since_ns = MIN(since_ns, use->start_ns);
		until_ns = MAX(until_ns, use->end_ns);
		seconds += use->idle_before + use->seconds + use->idle_within + use->idle_after;
		frequency_hz = frequency_hz < 0 || frequency_hz == use->frequency_hz ? use->frequency_hz : 0;
		vec_push(&windows, use->id);
	}

	struct sampled_period period = {
		.since_ns = until_ns ? since_ns - since_ns % NS_PER_SECOND : 0,
		.until_ns = until_ns - until_ns % NS_PER_SECOND,
		.is_dated = until_ns,
		.seconds = (double)(int64_t)(MIN(MAX(seconds, 0), 1e15) * 1e3 + 0.5) / 1e3,
		.frequency_hz = (uint64_t)MAX(frequency_hz, 0),
		.paced_seconds = is_paced ? paced_seconds : 0,
	};
	/* The kernel does not say whose samples it lost, so these are the windows' whole losses. */
	store_read_tallies(
		store,
		sql_open(store,
			 "SELECT t.name, count_sum(t.count) FROM tally t JOIN merge_unit u ON u.id = t.unit_id"
			 " WHERE (?1 IS NULL OR u.event_id = ?1)"
			 " AND t.window_id IN " SQL_IDS("?2") " GROUP BY 1",
			 sql_id(filter->event_id), sql_ids(&windows)),
		period.tallies);
	return period;
}

struct sampled_period store_read_period(struct store *store, const struct store_filter *filter)
{
	CLEANUP(window_uses_clear) struct window_uses uses = store_read_window_uses(store, filter);

	return store_sum_period(store, filter, &uses);
}

struct range_cover store_read_range_cover(struct store *store, const struct store_filter *filter)
{
	SQL_ROWS *row =
		store_open_chunks(store, filter,
				  "count_sum(c.total), max(1.0 * w.end_ns - w.start_ns - w.gap_ns, 1) / 1e9,"
				  " spans_ms(c.spans),"
				  " (SELECT total(count) FROM tally WHERE window_id = w.id AND name = 'bursts')",
				  "AND c.kind = " SQL_RANGE " GROUP BY w.id");
	struct range_cover cover = { 0 };
	struct nullable spans_ms;
	double whole, bursts;

	for (uint64_t ranges; sql_read(store, row, ranges, whole, spans_ms, bursts);) {
		const double seconds = spans_ms.known ? (double)spans_ms.value / 1e3 : whole;

		if (bursts > 0) {
			cover.in_bursts = count_add(cover.in_bursts, ranges);
			cover.bursts += bursts * (seconds / whole);
		} else {
			cover.throughout = count_add(cover.throughout, ranges);
			cover.throughout_seconds += seconds;
		}
	}
	return cover;
}
