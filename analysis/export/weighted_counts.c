#include "analysis/export/weighted_counts.h"

#include <math.h>

/* Stored weights are rounded, and those from ClickHouse are right to one part in 1,000. */
#define PERIOD_TOLERANCE 1e-3

static bool all_have_period(const struct counts *counts, double period)
{
	vec_each(entry, counts)
		if (fabs(count_mean_period(entry) - period) > period * PERIOD_TOLERANCE)
			return false;
	return true;
}

uint64_t nearest_count(double value)
{
	return value < (double)COUNT_MAX ? (uint64_t)MAX(round(value), 0) : COUNT_MAX;
}

/*
 * A boost leaves many addresses that are each worth a fraction of a count. Rounded one by one they would all vanish or
 * all swell, so the remainder goes on to the next address, which keeps the sum of any stretch of code right to
 * within 1.
 */
static struct counts scale(const struct counts *counts, double period)
{
	struct counts scaled = { 0 };
	double remainder = 0;

	vec_each(entry, counts) {
		const double due = entry->weight / period + remainder;
		const uint64_t count = nearest_count(due);
		const uint64_t missed =
			nearest_count((double)entry->mispredicts / (double)entry->count * (double)count);

		remainder = count < COUNT_MAX ? due - (double)count : 0;
		if (count)
			vec_push(&scaled,
				 { entry->from, entry->to, count, MIN(missed, count), (double)count * period });
	}
	return scaled;
}

static double mean_period(const struct counts *counts)
{
	return counts_weight(counts) / (double)MAX(counts_total(counts), 1);
}

bool profile_scale_by_weight(const struct profile *profile, struct profile *ret)
{
	const struct counts *best = &profile->kinds[profile_best_kind(profile)];
	const double period = mean_period(best);

	*ret = (struct profile){ .samples_only = profile->samples_only };
	if (period <= 0 || all_have_period(best, period))
		return false;
	/* Branches go by the period of the ranges, so that what enters a block still matches what runs in it. */
	for (enum count_kind kind = 0; kind < COUNT_KINDS; kind++) {
		const struct counts *counts = &profile->kinds[kind];

		ret->kinds[kind] = scale(counts, kind == COUNT_IP ? mean_period(counts) ?: 1 : period);
	}
	return true;
}
