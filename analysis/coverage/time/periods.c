#include "analysis/coverage/time/periods.h"

#define MIN_RUNS 14
#define MIN_RUN_DAYS 3

struct watch_period watch_period_clip(struct watch_period period, struct time_span span)
{
	int64_t start_ns = MAX(period.start_ns, 0), length_ns = MAX(period.end_ns, start_ns) - start_ns;
	int64_t loaded_ns = period.state == WATCH_ARMED ? MIN(MAX(period.loaded_ns, 0), length_ns) : 0;

	period.start_ns = MAX(start_ns, span.since_ns);
	period.end_ns = MAX(span.until_ns ? MIN(period.end_ns, span.until_ns) : period.end_ns, period.start_ns);
	period.loaded_ns = MAX(loaded_ns - (length_ns - (period.end_ns - period.start_ns)), 0);
	return period;
}

struct watch_periods watch_periods_within(const struct evidence *record, struct time_span span)
{
	struct watch_periods parts = { 0 };
	size_t first = 0;

	for (size_t i = 0; i < record->periods.count; i++) {
		if (record->source == EVIDENCE_PROBES && record->periods.items[i].start_ns < span.since_ns)
			first = i;
		vec_push(&parts, watch_period_clip(record->periods.items[i], span));
	}
	if (span.limited && !span.limit_ns)
		first = parts.count;
	for (size_t i = 0; i < first; i++)
		parts.items[i].loaded_ns = 0;
	/* The probes were there for any run in the period, and at least one run proves it. */
	vec_each(part, &parts)
		if (span.by_runs && record->source == EVIDENCE_PROBES && part->loaded_ns && part->starts)
			part->loaded_ns = MAX(part->loaded_ns, MIN(part->end_ns - part->start_ns, NS_PER_DAY));
	return parts;
}

bool runs_are_regular(const struct evidence_list *evidence, struct time_span span)
{
	CLEANUP(map_clear) struct map days = { 0 };
	uint64_t runs = 0;

	vec_each(record, evidence) {
		CLEANUP(watch_periods_clear) struct watch_periods parts = watch_periods_within(record, span);

		vec_each(part, &parts) {
			if (record->source != EVIDENCE_PROBES || !part->loaded_ns || !part->starts)
				continue;
			runs = count_add(runs, part->starts);
			map_put(&days, (uint64_t)(part->start_ns / NS_PER_DAY) + 1, &days);
		}
	}
	return runs >= MIN_RUNS && days.count >= MIN_RUN_DAYS;
}

int64_t end_of_shares(const struct evidence_list *evidence, struct time_span span)
{
	int64_t end_ns = 0;

	vec_each(record, evidence) {
		vec_each(period, &record->periods) {
			const struct watch_period part = watch_period_clip(*period, span);

			if (part.start_ns < part.end_ns && part.starts && roster_is_share(part.roster))
				end_ns = MAX(end_ns, part.end_ns);
		}
	}
	return end_ns;
}

static int compare_ends(const void *left, const void *right)
{
	const struct watch_period *a = left, *b = right;

	return COMPARE(a->end_ns, b->end_ns) ?: COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->loaded_ns, b->loaded_ns);
}

/*
 * A period says how long the binary was loaded, not when. So it adds all of that to what was covered before its start,
 * or to what was covered up to the end of the period before it, only what cannot lie in their overlap.
 */
static int64_t calendar_time(struct watch_periods *periods)
{
	CLEANUP(freep) int64_t *covered_ns = xcalloc(periods->count + 1, sizeof(*covered_ns));

	vec_sort(periods, compare_ends);
	for (size_t i = 0; i < periods->count; i++) {
		const struct watch_period *period = &periods->items[i];
		int64_t overlap_ns = i ? MAX(period[-1].end_ns - period->start_ns, 0) : 0;
		size_t before = vec_upper_bound(periods, end_ns, period->start_ns);

		covered_ns[i + 1] = MAX(covered_ns[before] + period->loaded_ns,
					covered_ns[i] + MAX(period->loaded_ns - overlap_ns, 0));
	}
	return covered_ns[periods->count];
}

struct watch_time watch_time_in(struct watch_periods *periods)
{
	int64_t summed_ns = 0, in_shares_ns = 0;
	uint64_t runs = 0;

	vec_each(period, periods) {
		summed_ns = time_add(summed_ns, period->loaded_ns);
		in_shares_ns = time_add(in_shares_ns, roster_is_share(period->roster) ? period->loaded_ns : 0);
		runs = count_add(runs, period->starts);
	}
	return (struct watch_time){ calendar_time(periods), summed_ns, runs, in_shares_ns };
}

struct watch_time watch_time_of(const struct evidence_list *evidence, const bool *builds, struct time_span span)
{
	CLEANUP(watch_periods_clear) struct watch_periods loaded = { 0 };

	vec_each(record, evidence) {
		if (builds && !builds[record->build])
			continue;

		CLEANUP(watch_periods_clear) struct watch_periods parts = watch_periods_within(record, span);

		vec_each(part, &parts)
			if (part->loaded_ns)
				vec_push(&loaded, *part);
	}

	struct watch_time time = watch_time_in(&loaded);

	if (span.limited)
		time.calendar_ns = MIN(time.calendar_ns, span.limit_ns);
	return time;
}
