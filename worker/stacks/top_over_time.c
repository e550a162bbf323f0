/* A selection's load in equal steps of time, and the deploys among them. */
#include "common/base/compare.h"
#include "worker/stacks/top.h"

struct window_load {
	int64_t start_ns, length_ns; /* at least 1 */
	double weight;
};

DEFINE_VEC(window_loads, struct window_load)
DEFINE_COMPARE(compare_lengths, struct window_load, length_ns)

/* The length of the window in which the usual sample lies. Sorts the windows. */
static int64_t usual_length(struct window_loads *windows)
{
	double half = 0;

	vec_sort(windows, compare_lengths);
	vec_each(window, windows)
		half += window->weight / 2;
	vec_each(window, windows)
		if ((half -= window->weight) <= 0)
			return window->length_ns;
	return 0;
}

/* A step well below the usual window would show detail that was never stored. */
static int64_t choose_step(struct window_loads *windows, int64_t span_ns, uint64_t limit)
{
	static const int64_t seconds[] = { 1,	2,   5,	   10,	 20,   30,    60,    120,  300,
					   600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };

	const int64_t least_ns = MAX(span_ns / (int64_t)limit, usual_length(windows) / 4 * 3);

	for (size_t i = 0; i < ARRAY_SIZE(seconds); i++)
		if (seconds[i] * NS_PER_SECOND >= least_ns)
			return seconds[i] * NS_PER_SECOND;
	return MIN(least_ns / NS_PER_DAY + 1, INT64_MAX / NS_PER_DAY) * NS_PER_DAY;
}

/* A deploy is a process that runs another build than the one started before it from that path on that host. */
static json_t *describe_deploys(const struct selection *selection)
{
	CLEANUP(program_starts_clear)
	struct program_starts starts = store_read_program_starts(selection->store, &selection->filter);
	json_t *deploys = json_array();
	json_auto_t *running = json_object();

	vec_each(start, &starts) {
		CLEANUP(freep) char *key = xasprintf("%s %s", start->host, start->path);
		const int64_t before = json_integer_value(json_object_get(running, key));
		CLEANUP(stored_binaries_clear) struct stored_binaries builds = { 0 };

		json_put(running, key, json_integer(start->binary_id));
		if (!before || before == start->binary_id)
			continue;
		store_read_binary(selection->store, before, &builds);
		store_read_binary(selection->store, start->binary_id, &builds);
		json_array_append_new(deploys, json_pack("{so so so so so}", "time", json_time(start->started_ns),
							 "path", json_text(start->path), "host", json_text(start->host),
							 "previous", json_text(builds.items[0].build), "build",
							 json_text(builds.items[1].build)));
	}
	return deploys;
}

int top_over_time(const struct selection *selection, uint64_t limit, json_t *result, struct error *err)
{
	CLEANUP(window_loads_clear) struct window_loads windows = { 0 };
	int64_t since_ns = INT64_MAX, until_ns = 0;

	vec_each(use, &selection->windows)
		if (use->samples && use->start_ns > 0 && use->start_ns < INT64_C(9000000000) * NS_PER_SECOND)
			vec_push(&windows,
				 { use->start_ns, MAX(use->end_ns, use->start_ns + 1) - use->start_ns, use->weight });
	if (!windows.count)
		return error_set(err, -ENODATA, "the selection has no IP samples with times; leave out --over-time");
	vec_each(window, &windows) {
		since_ns = MIN(since_ns, window->start_ns);
		until_ns = MAX(until_ns, window->start_ns + window->length_ns);
	}

	const int64_t step_ns = choose_step(&windows, until_ns - since_ns, limit), first = since_ns / step_ns;
	const size_t steps = (size_t)((until_ns - 1) / step_ns - first + 1);
	CLEANUP(freep) double *weights = xcalloc(steps, sizeof(*weights));
	json_t *periods = json_put_array(result, "periods");

	/* A window does not say when in it its samples fell, so they are spread evenly. */
	vec_each(window, &windows)
		for (int64_t at_ns = window->start_ns, left_ns = window->length_ns, part_ns; left_ns;
		     at_ns += part_ns, left_ns -= part_ns) {
			part_ns = MIN(left_ns, step_ns - at_ns % step_ns);
			weights[at_ns / step_ns - first] +=
				window->weight * (double)part_ns / (double)window->length_ns;
		}
	for (int64_t at_ns = since_ns, part_ns; at_ns < until_ns; at_ns += part_ns) {
		const double weight = weights[at_ns / step_ns - first];
		struct cpu_use use = selection_cpu(selection, weight);

		part_ns = MIN(until_ns - at_ns, step_ns - at_ns % step_ns);
		use.cores = use.seconds < 0 ? -1 : use.seconds * 1e9 / (double)part_ns;

		json_t *period =
			json_pack("{so so sf so}", "since", json_time(at_ns), "until", json_time(at_ns + part_ns),
				  "seconds", (double)part_ns / 1e9, "share", json_percent(weight, selection->weight));

		json_put_cpu(period, use);
		json_array_append_new(periods, period);
	}
	json_put(result, "step_seconds", json_integer(step_ns / NS_PER_SECOND));
	json_put(result, "deploys", describe_deploys(selection));
	return store_check(selection->store, err);
}
