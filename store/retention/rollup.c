#include "store/retention/rollup.h"

#include "store/counts/chunk.h"
#include "store/counts/spans.h"
#include "store/sql.h"

/* What one step takes on besides its first window, which may hold all that earlier steps have joined. */
#define STEP_BYTES (2 * MIB)
#define STEP_WINDOWS 512
/* In one stretch. Further ones part no windows, so that a host that deploys all the time still rolls up. */
#define MAX_DEPLOYS 16

/* A window belongs where its middle is, as it does to a day. */
#define STRETCH "(start_ns / 2 + end_ns / 2) / ?2"
/* Whether the stretch of a window is over is judged from its age, since the clock may have been set since. */
#define ELIGIBLE                                                                                                       \
	" FROM time_window WHERE origin_id = ?1 AND end_ns < ?3 AND end_ns >= start_ns"                                \
	" AND " STRETCH " < (end_ns + (?4 - age_from_ns)) / ?2"

struct old_window {
	int64_t id, start_ns, end_ns, gap_ns, age_from_ns;
	struct {
		int64_t stretch, frequency_hz, deploys_at_start, deploys_at_end;
	} group;
};

/* A chunk of one of the windows being joined. */
struct piece {
	int64_t partition_id, process_id, kind, id;
	struct span place; /* of its window in the joined one */
};

struct joining {
	struct store *store;
	VEC(int64_t) windows;
	VEC(struct piece) pieces;
	int64_t id; /* the window that stays */
	int64_t start_ns, end_ns, sampled_ns, age_from_ns;
};

static uint64_t to_ms(int64_t ns)
{
	return (uint64_t)(ns + NS_PER_MS / 2) / NS_PER_MS;
}

/* Returns the work that it adds, in bytes. */
static uint64_t take_window(struct joining *joining, const struct old_window *window)
{
	int64_t sampled_ns = MAX(window->end_ns - window->start_ns - window->gap_ns, 0);
	struct span place = { to_ms(joining->sampled_ns), to_ms(joining->sampled_ns + sampled_ns) };
	const uint64_t row_bytes = 256;
	uint64_t bytes = 0;

	vec_push(&joining->windows, window->id);
	joining->id = MAX(joining->id, window->id);
	joining->start_ns = MIN(joining->start_ns, window->start_ns);
	joining->end_ns = MAX(joining->end_ns, window->end_ns);
	joining->sampled_ns += sampled_ns;
	joining->age_from_ns = MAX(joining->age_from_ns, window->age_from_ns);

	SQL_ROWS *row = sql_open(joining->store,
				 "SELECT unit_id, process_id, kind, id, length(data) FROM chunk WHERE window_id = ?1",
				 sql_int(window->id));
	struct piece piece = { .place = place };
	for (uint64_t size;
	     sql_read(joining->store, row, piece.partition_id, piece.process_id, piece.kind, piece.id, size);) {
		vec_push(&joining->pieces, piece);
		bytes += row_bytes + size;
	}
	return bytes;
}

/* How many deploys of its stretch there were before a time. */
static int64_t count_deploys(const struct rollup *rollup, int64_t stretch, int64_t time_ns)
{
	const size_t earlier = vec_upper_bound(&rollup->deploys, time_ns, stretch * rollup->width_ns - 1);

	return MIN((int64_t)vec_upper_bound(&rollup->deploys, time_ns, time_ns) - (int64_t)earlier, MAX_DEPLOYS);
}

/* Takes the first windows in a row that belong together. One with a deploy in it belongs to neither side. */
static void choose_windows(struct joining *joining, const struct rollup *rollup)
{
	SQL_ROWS *row = sql_open(joining->store,
				 "SELECT " STRETCH ", frequency_hz, end_ns, id, start_ns, gap_ns, age_from_ns" ELIGIBLE
				 " ORDER BY 1, 2, 3",
				 sql_int(rollup->origin_id), sql_int(rollup->width_ns), sql_int(rollup->limit_ns),
				 sql_int(rollup->before_ns));
	struct old_window w, previous = { 0 };
	uint64_t bytes = 0;

	for (; sql_read(joining->store, row, w.group.stretch, w.group.frequency_hz, w.end_ns, w.id, w.start_ns,
			w.gap_ns, w.age_from_ns);
	     previous = w) {
		w.group.deploys_at_start = count_deploys(rollup, w.group.stretch, w.start_ns);
		w.group.deploys_at_end = count_deploys(rollup, w.group.stretch, w.end_ns - 1);

		const bool joins = previous.id && memcmp(&w.group, &previous.group, sizeof(w.group)) == 0;
		const bool is_enough = bytes >= STEP_BYTES || joining->windows.count >= STEP_WINDOWS;
		/* Windows that end together are taken together, as one that was left could equal the joined one. */
		if (joining->windows.count && (!joins || (is_enough && w.end_ns != joining->end_ns)))
			break;
		if (joins && !joining->windows.count)
			take_window(joining, &previous);
		if (joins)
			bytes += take_window(joining, &w);
	}
}

/* A sum of chunks, kept packed. As in a merge sort, each entry is copied O(log n) times. */
struct sum {
	struct bytes runs[64];
	double mean_periods[64]; /* of the runs; they matter only for those without weights */
	size_t depth;
	uint64_t total, period;
	struct spans spans;
	bool damaged;
};

static void sum_clear(struct sum *sum)
{
	while (sum->depth)
		bytes_clear(&sum->runs[--sum->depth]);
	spans_clear(&sum->spans);
}

static void sum_merge_top(struct sum *sum, enum count_kind kind)
{
	struct bytes *upper = &sum->runs[--sum->depth], *lower = upper - 1, merged = { 0 };

	sum->damaged |= !chunk_merge(kind, cursor_over(lower->items, lower->count), sum->mean_periods[sum->depth - 1],
				     cursor_over(upper->items, upper->count), sum->mean_periods[sum->depth], &merged);
	bytes_clear(upper);
	bytes_clear(lower);
	*lower = merged;
}

static void sum_add(struct sum *sum, struct store *store, const struct piece *piece)
{
	SQL_ROWS *row = sql_open(store, "SELECT total, period, spans IS NOT NULL, spans, data FROM chunk WHERE id = ?1",
				 sql_int(piece->id));
	struct cursor spans, data;
	uint64_t total, period;
	bool has_spans;

	if (!sql_read(store, row, total, period, has_spans, spans, data))
		return;
	sum->total = count_add(sum->total, total);
	sum->period = count_add(sum->period, period);
	if (has_spans)
		spans_add(&sum->spans, spans, piece->place.start_ms);
	else
		vec_push(&sum->spans, piece->place);
	sum->mean_periods[sum->depth] = (double)period / (double)MAX(total, 1);
	bytes_append(&sum->runs[sum->depth++], data.pos, data.left);
	while (sum->depth > 1 && sum->runs[sum->depth - 2].count <= 2 * sum->runs[sum->depth - 1].count)
		sum_merge_top(sum, (enum count_kind)piece->kind);
}

/* The last of [first, end) takes the counts of all. False, with nothing changed, if one of several is damaged. */
static bool join_pieces(const struct joining *joining, const struct piece *first, const struct piece *end)
{
	CLEANUP(sum_clear) struct sum sum = { 0 };
	CLEANUP(bytes_clear) struct bytes spans = { 0 };

	for (const struct piece *piece = first; piece < end; piece++)
		sum_add(&sum, joining->store, piece);
	while (sum.depth > 1)
		sum_merge_top(&sum, (enum count_kind)first->kind);
	if (sum.damaged)
		return false;
	if (spans_unite(&sum.spans) < to_ms(joining->sampled_ns))
		spans_encode(&sum.spans, &spans);
	for (const struct piece *piece = first; piece < end; piece++)
		sql_run(joining->store, "DELETE FROM chunk WHERE id = ?1", sql_int(piece->id));
	sql_run(joining->store,
		"INSERT INTO chunk (id, unit_id, window_id, process_id, kind, total, period, spans, data)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
		sql_int(end[-1].id), sql_int(first->partition_id), sql_int(joining->id), sql_int(first->process_id),
		sql_int(first->kind), sql_uint(sum.total), sql_uint(sum.period),
		spans.count ? sql_blob(spans.items, spans.count) : sql_text(NULL),
		sql_blob(sum.runs[0].items, sum.runs[0].count));
	return true;
}

static int compare_series(const struct piece *a, const struct piece *b)
{
	return COMPARE(a->partition_id, b->partition_id) ?: COMPARE(a->process_id, b->process_id) ?: COMPARE(a->kind, b->kind);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	return compare_series(a, b) ?: COMPARE(a->id, b->id);
}

static void join_chunks(struct joining *joining)
{
	vec_sort(&joining->pieces, compare_pieces);

	const struct piece *all = joining->pieces.items;
	for (size_t first = 0, end = 0; first < joining->pieces.count; first = end) {
		while (end < joining->pieces.count && compare_series(&all[first], &all[end]) == 0)
			end++;
		/* Damage is for queries to report. It must not stop all roll-ups. */
		if (!join_pieces(joining, all + first, all + end))
			for (size_t i = first; i < end; i++)
				join_pieces(joining, all + i, all + i + 1);
	}
}

static void join_windows(const struct joining *joining)
{
	struct store *store = joining->store;

	vec_each(id, &joining->windows) {
		if (*id == joining->id)
			continue;
		sql_run(store,
			"INSERT INTO tally SELECT unit_id, ?2, name, count FROM tally WHERE window_id = ?1"
			" ON CONFLICT DO UPDATE SET count = count_add(count, excluded.count)",
			sql_int(*id), sql_int(joining->id));
		sql_run(store, "DELETE FROM tally WHERE window_id = ?1", sql_int(*id));
		sql_run(store, "DELETE FROM time_window WHERE id = ?1", sql_int(*id));
	}
	sql_run(store,
		"UPDATE time_window SET start_ns = ?2, end_ns = ?3, gap_ns = ?3 - ?2 - ?4, age_from_ns = ?5 WHERE id = "
		"?1",
		sql_int(joining->id), sql_int(joining->start_ns), sql_int(joining->end_ns),
		sql_int(joining->sampled_ns), sql_int(joining->age_from_ns));
	sql_run(store,
		"UPDATE merge_unit SET rollups = rollups + 1 WHERE id IN"
		" (SELECT unit_id FROM chunk WHERE window_id = ?1 UNION SELECT unit_id FROM tally WHERE window_id = "
		"?1)",
		sql_int(joining->id));
	/* A binary's last samples may now be in a window that ends later, and must not look new. */
	sql_run(store,
		"UPDATE merge_unit SET distilled_ns = max(distilled_ns, ?2) WHERE id IN (SELECT unit_id FROM chunk"
		" WHERE window_id = ?1) AND binary_id IN (SELECT binary_id FROM layout) AND binary_id NOT IN "
		"unreadable_layout",
		sql_int(joining->id), sql_int(joining->end_ns));
}

int64_t store_date_before(struct store *store, int64_t before_ns)
{
	return sql_run(store,
		       "SELECT min(iif(age_from_ns < ?1, latest_ns, start_ns)) FROM (SELECT start_ns, age_from_ns,"
		       " max(end_ns) OVER () + 1 AS latest_ns FROM time_window"
		       " WHERE origin_id IN (SELECT id FROM origin WHERE own))",
		       sql_int(before_ns));
}

int64_t store_roll_up(struct store *store, const struct rollup *rollup)
{
	struct joining joining = { store, .start_ns = INT64_MAX };

	choose_windows(&joining, rollup);

	int64_t fewer = MAX((int64_t)joining.windows.count - 1, 0);
	if (fewer) {
		join_chunks(&joining);
		join_windows(&joining);
	}
	vec_clear(&joining.windows);
	vec_clear(&joining.pieces);
	return fewer;
}
