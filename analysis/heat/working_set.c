#include "analysis/heat/working_set.h"

#include <math.h>

/* A bucket with fewer samples may owe its rank to luck, and lucky buckets make the set too small. */
#define SURE_SAMPLES 10
#define UNSURE_FRACTION 0.05
/* A stack of branch records leaves several ranges in each block that it passes through. */
#define RANGES_PER_SAMPLE 4
/* So many more samples might have fallen into new buckets by chance. */
#define CHANCE_SAMPLES 3

/* How many buckets have each weight, lightest first: the bits of doubles that are not negative sort like integers. */
static struct counts weight_histogram(const struct heatmap *map)
{
	struct count_table table = { 0 };

	vec_each(bucket, &map->buckets) {
		struct count entry = { .count = 1, .weight = bucket->weight };

		memcpy(&entry.from, &bucket->weight, sizeof(entry.from));
		count_table_add(&table, &entry);
	}
	return count_table_finish(&table);
}

/* By Good and Turing's estimate, what was not seen weighs as much as what was seen once. */
double working_set_unseen(const struct heatmap *map, uint64_t per_sample)
{
	double once = 0;

	vec_each(bucket, &map->buckets)
		once += bucket->count <= per_sample ? bucket->weight : 0;
	return map->weight > 0 ? once / map->weight : 0;
}

/* Whether the buckets from `least_weight` up are well sampled, and the unseen ones fit into the heat left out. */
static bool is_settled(const struct heatmap *map, uint64_t per_sample, double least_weight, double left_out)
{
	const double chance = CHANCE_SAMPLES * (double)per_sample / (double)MAX(map->count, 1);
	double members = 0, unsure = 0;

	vec_each(bucket, &map->buckets) {
		members += bucket->weight >= least_weight;
		unsure += bucket->weight >= least_weight && bucket->count < SURE_SAMPLES * per_sample;
	}
	return unsure <= members * UNSURE_FRACTION && working_set_unseen(map, per_sample) + chance <= left_out;
}

static struct working_set find_set(const struct heatmap *map, const struct counts *histogram, bool branches,
				   double percent)
{
	/* The slack keeps rounding from asking for one more bucket when the target is met exactly. */
	double missing = map->weight * percent / 100 * (1 - 1e-10), least_weight = 0;
	uint64_t buckets = 0;

	for (size_t at = histogram->count; at > 0 && missing > 0; at--) {
		const struct count *equals = &histogram->items[at - 1];
		double part = missing < equals->weight ? missing / equals->weight : 1;

		buckets += (uint64_t)ceil(part * (double)equals->count);
		missing -= equals->weight;
		memcpy(&least_weight, &equals->from, sizeof(least_weight));
	}
	return (struct working_set){ buckets, is_settled(map, branches ? RANGES_PER_SAMPLE : 1, least_weight,
							 1 - percent / 100) };
}

void working_sets_find(const struct heatmap *map, bool branches, const double *percents, size_t count,
		       struct working_set *ret)
{
	CLEANUP(counts_clear) struct counts histogram = weight_histogram(map);

	for (size_t i = 0; i < count; i++)
		ret[i] = find_set(map, &histogram, branches, percents[i]);
}
