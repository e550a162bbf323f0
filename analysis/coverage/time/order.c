#include "analysis/coverage/time/order.h"

#include "common/base/compare.h"

/* A run of probes, split after the last of its periods that begins beyond the horizon. */
struct run {
	int64_t rank;
	int64_t ahead_ns;   /* the latest date of such a period, or 0 */
	int64_t before_ns;  /* the latest other date before the split, or in all the run if there is no split */
	int64_t resumed_ns; /* when the rest begins, or 0 if there is none */
};

DEFINE_VEC(runs, struct run)

DEFINE_COMPARE_2(compare_ranks, struct run, rank, resumed_ns)

static struct run split_run(const struct evidence *record, int64_t horizon_ns)
{
	struct run run = { record->time_ns };
	int64_t latest_ns = 0;

	vec_each(period, &record->periods) {
		if (period->start_ns > horizon_ns) {
			run = (struct run){ run.rank, MAX(run.ahead_ns, period->end_ns), latest_ns };
			continue;
		}
		run.resumed_ns = run.resumed_ns ?: period->start_ns;
		latest_ns = MAX(latest_ns, period->end_ns);
	}
	if (!run.ahead_ns)
		run.before_ns = latest_ns;
	return run;
}

/*
 * A run that ends beyond the horizon was over once a later run had an earlier date, or it would have that date too.
 * The result is never before a period that came earlier, in case it is the present clock that is wrong.
 */
struct clock_return clock_return_of(const struct evidence *first, const struct evidence *end, int64_t horizon_ns)
{
	CLEANUP(runs_clear) struct runs runs = { 0 };
	struct clock_return found = { 0 };
	const struct run *open = NULL;
	int64_t before_ns = 0, floor_ns = 0;

	for (const struct evidence *record = first; record < end; record++)
		if (record->source == EVIDENCE_PROBES && evidence_is_watch(record))
			vec_push(&runs, split_run(record, horizon_ns));
	vec_sort(&runs, compare_ranks);
	vec_each(run, &runs) {
		bool follows = open && run->rank > open->rank && run->resumed_ns && run->resumed_ns >= floor_ns;

		before_ns = MAX(before_ns, run->before_ns);
		if (follows || run->ahead_ns)
			found.resumed_ns = MAX(found.resumed_ns, run->resumed_ns);
		if (follows)
			open = NULL;
		if (!run->ahead_ns)
			continue;
		found.ahead_ns = MAX(found.ahead_ns, run->ahead_ns);
		floor_ns = before_ns;
		open = run->resumed_ns ? open : run;
	}
	found.resumed_ns = open ? 0 : MAX(found.resumed_ns, floor_ns);
	return found;
}

int64_t date_before_run(const struct evidence *first, const struct evidence *end, const struct evidence *run,
			int64_t horizon_ns)
{
	const int64_t over_ns = run->time_ns - RUN_RANK_GAP_NS / 2;
	int64_t date_ns = 0;

	if (!run->periods.count || over_ns < run->periods.items->start_ns)
		return 0;
	for (const struct evidence *record = first; record < end; record++) {
		int64_t latest_ns = record->time_ns, within_ns = 0;

		if (record->source != EVIDENCE_PROBES)
			continue;
		vec_each(period, &record->periods) {
			latest_ns = MAX(latest_ns, period->end_ns);
			within_ns = MAX(within_ns, period->start_ns > horizon_ns ? 0 : period->end_ns);
		}
		if (latest_ns < over_ns)
			date_ns = MAX(date_ns, within_ns);
	}
	return date_ns;
}
