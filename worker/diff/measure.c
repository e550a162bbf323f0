#include "worker/diff/measure.h"

#include <math.h>

#include "analysis/diff/gain.h"

/* Windows of one recording adjoin, while starting another takes longer than this. */
#define JOINT_NS (NS_PER_SECOND / 1000)
/* `record` starts its program just before it begins to sample. */
#define START_SLACK_NS NS_PER_SECOND
#define LONGEST_JOB_NS (3600 * NS_PER_SECOND)
#define IDLE_PIECES 60 /* of a whole side */

struct side_load {
	struct load_parts seconds, runs;
	bool uncountable; /* runs were rolled up into one window */
	bool served;	  /* a process and its sampling did not begin or end together, or it stayed for long */
};

/* In pieces, so that a long pause is as many batches as a long stretch of work would be. */
static void add_idle(struct side_load *load, double seconds, const struct selection *selection)
{
	const int pieces = (int)ceil(IDLE_PIECES * MIN(seconds / MAX(selection->basis.period.seconds, 1e-3), 1));

	for (int i = 0; i < pieces; i++)
		vec_push(&load->seconds, { .length = seconds / pieces });
}

static struct side_load read_load(const struct selection *selection)
{
	const struct window_use *first = NULL, *last = NULL;
	struct side_load load = { .served = selection->basis.period.tallies[TALLY_CUT_OFF] };

	vec_each(window, &selection->windows) {
		add_idle(&load, window->idle_before, selection);
		vec_push(&load.seconds, { window->seconds + window->idle_within, window->weight });
		add_idle(&load, window->idle_after, selection);
		if (!window->samples)
			continue;
		if (!last || window->origin_id != last->origin_id || window->start_ns - JOINT_NS > last->end_ns) {
			first = window;
			/* A recording begins with its job. What a daemon came upon may be a service in mid-life. */
			load.served |=
				window->previous_end_ns && window->start_ns - JOINT_NS <= window->previous_end_ns;
			vec_push(&load.runs, { .length = 1 });
		}
		vec_last(&load.runs)->weight += window->weight;
		last = window;
		load.uncountable |= window->gap_ns > JOINT_NS;
		load.served |= window->started_ns < first->start_ns - START_SLACK_NS ||
			       window->end_ns - LONGEST_JOB_NS > first->start_ns;
	}
	return load;
}

/* A recording is of one run, so a start of profd that saw both sides was a daemon's. */
static bool share_a_sampler(const struct diff_sides *sides)
{
	CLEANUP(map_clear) struct map before = { 0 };

	vec_each(run, &sides->selections[BEFORE].windows.runs)
		map_put(&before, (uint64_t)*run, &before);
	vec_each(run, &sides->selections[AFTER].windows.runs)
		if (map_get(&before, (uint64_t)*run))
			return true;
	return false;
}

static int choose(const struct diff_sides *sides, const struct side_load loads[SIDES], enum measure *ret,
		  struct error *err)
{
	const bool uncountable = loads[BEFORE].uncountable || loads[AFTER].uncountable;
	const bool is_live = json_object_get(sides->query->daemon, "collector") || share_a_sampler(sides);
	bool absolute = sides->kind == COUNT_IP;
	const char *per = NULL;

	if (query_get_text(sides->query, "per", &per, err) < 0)
		return err->code;
	if (per && !streq(per, "second") && !streq(per, "run"))
		return error_set(err, -EUSAGE, "--per takes second or run");
	for (enum side side = 0; side < SIDES; side++)
		absolute &= sides->selections[side].basis.period.seconds > 0 &&
			    (sides->selections[side].binaries.assumed.of_samples ||
			     !sides->selections[side].binaries.assumed.samples);
	if (!absolute && (per || json_object_get(sides->query->params, "fail_over")))
		return error_set(err, -ENODATA,
				 "only shares can be compared, as a side lacks IP samples with times and periods; "
				 "record both with profd or import their perf.data, or leave out --%s",
				 per ? "per" : "fail-over");
	if (per && streq(per, "run") && uncountable)
		return error_set(err, -ENODATA,
				 "the runs of a side were rolled up into one window and cannot be counted; "
				 "record it again, or give --per second");
	if (per)
		*ret = streq(per, "run") ? PER_RUN : PER_SECOND;
	else if (absolute)
		*ret = is_live || uncountable || loads[BEFORE].served || loads[AFTER].served ? PER_SECOND : PER_RUN;
	else
		*ret = PER_SAMPLE;
	return 0;
}

int diff_choose_measure(const struct diff_sides *sides, struct diff_scale *scale, enum measure *ret, struct error *err)
{
	struct side_load loads[SIDES] = { read_load(&sides->selections[BEFORE]), read_load(&sides->selections[AFTER]) };
	struct load_parts parts[SIDES];
	const int r = choose(sides, loads, ret, err);

	for (enum side side = 0; side < SIDES; side++) {
		parts[side] = *ret == PER_RUN ? loads[side].runs : loads[side].seconds;
		scale->lengths[side] = *ret == PER_RUN	    ? (double)loads[side].runs.count
				       : *ret == PER_SECOND ? sides->selections[side].basis.period.seconds
							    : scale->wholes[side].weight;
	}
	scale->drift = *ret == PER_SAMPLE ? 0 : diff_drift(parts);
	for (enum side side = 0; side < SIDES; side++) {
		vec_clear(&loads[side].seconds);
		vec_clear(&loads[side].runs);
	}
	return r;
}
