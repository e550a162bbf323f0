/* How the heat of a binary's hottest functions changes over time. */
#include "analysis/heat/function_heat.h"
#include "store/counts/slices.h"
#include "worker/heat/job.h"

#define MAX_SLICES 120
#define MAX_ROWS 12

struct history {
	const struct selection *selection;
	const struct heatmap_subject *subject;
	struct store_filter filter;
	const struct function *rows[MAX_ROWS];
	size_t row_count;
};

struct column {
	uint64_t count;
	double weight, weights[MAX_ROWS];
};

/* The heat of the windows that last until the slice, and start before `until_ns`. */
static struct column read_column(const struct history *history, const struct time_slice *slice, int64_t until_ns)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	struct store_filter filter = history->filter;
	struct column column = { 0 };

	filter.since_ns = MAX(filter.since_ns, slice->start_ns - 1);
	filter.until_ns = until_ns;
	store_read_profile(history->selection->store, &filter, &profile);
	/* A window without branch records must not bring IP samples into a map of ranges. */
	if (history->subject->heat->branches)
		counts_clear(&profile.kinds[COUNT_IP]);
	layout_translate(history->subject->layout, &profile);
	heat_collect(&profile, history->subject->heat->window, &heat);
	column.count = counts_total(&heat.spans);
	column.weight = heat.weight;
	for (size_t i = 0; i < history->row_count; i++) {
		struct counts spans = counts_in_function(&heat.spans, history->rows[i]);

		column.weights[i] = counts_weight(&spans);
	}
	return column;
}

/* A filter takes every window that overlaps it, so those of earlier slices are taken off again. */
static void add_slice(const struct history *history, const struct time_slice *slice, json_t *slices)
{
	struct column all = read_column(history, slice, slice->next_ns);
	struct column earlier = all.count ? read_column(history, slice, slice->start_ns) : all;

	if (all.count <= earlier.count)
		return;

	json_t *shares = json_array();

	for (size_t i = 0; i < history->row_count; i++)
		json_array_append_new(shares, json_percent(MAX(all.weights[i] - earlier.weights[i], 0),
							   MAX(all.weight - earlier.weight, 0)));
	json_array_append_new(
		slices,
		json_pack("{sI sI so so so}", "start_ms", (json_int_t)(slice->start_ns / 1000000), "end_ms",
			  (json_int_t)(slice->end_ns / 1000000), "count", json_count(all.count - earlier.count),
			  "share", json_percent(MAX(all.weight - earlier.weight, 0), history->subject->heat->weight),
			  "shares", shares));
}

static struct time_slices slices_of(const struct selection *selection)
{
	const struct store_filter *asked = &selection->filter;
	int64_t since_ns = selection->basis.period.since_ns, until_ns = selection->basis.period.until_ns;

	if (!selection->basis.period.is_dated)
		return (struct time_slices){ 0 };
	/* The basis is cut to whole seconds. */
	until_ns += MIN(NS_PER_SECOND, INT64_MAX - until_ns);
	return store_read_slices(selection->store, MAX(since_ns - 1, asked->since_ns),
				 asked->until_ns ? MIN(until_ns, asked->until_ns) : until_ns, MAX_SLICES);
}

json_t *page_history(const struct selection *selection, const struct stored_binary *binary,
		     const struct heatmap_subject *subject)
{
	struct history history = { .selection = selection, .subject = subject, .filter = selection->filter };
	CLEANUP(time_slices_clear) struct time_slices slices = slices_of(selection);
	CLEANUP(function_heats_clear)
	struct function_heats hottest = function_heat_hottest(subject->layout, &subject->heat->spans, MAX_ROWS + 1);
	json_t *rows = json_array(), *columns = json_array();

	history.filter.binary_id = binary->id;
	vec_each(heat, &hottest) {
		if (!heat->function || history.row_count == MAX_ROWS)
			continue;
		history.rows[history.row_count++] = heat->function;
		json_array_append_new(rows, json_count((uint64_t)(heat->function - subject->layout->functions.items)));
	}
	vec_each(slice, &slices)
		add_slice(&history, slice, columns);
	return json_pack("{so so}", "functions", rows, "slices", columns);
}
