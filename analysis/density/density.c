/* The cutoff rule, and how its figure grows with more samples. */
#include "analysis/density/density.h"

/* The cutoff can move to a function of another density, however many samples each has. */
#define MIN_SPREAD 1.5
/* Beyond these, the function that will decide has probably not been seen, and may be of any density. */
#define MAX_EXCESS 2
#define MIN_SIGHTINGS 100

static int compare_rows(const void *left, const void *right)
{
	const struct density_row *a = left, *b = right;

	return COMPARE(b->density, a->density) ?: COMPARE(a->weight, b->weight) ?: COMPARE(a->function->vaddr, b->function->vaddr);
}

double density_total_weight(const struct density_rows *rows)
{
	double total = 0;

	vec_each(row, rows)
		total += row->weight;
	return total;
}

size_t density_cut(struct density_rows *rows, double cutoff)
{
	vec_sort(rows, compare_rows);

	/* The slack keeps a sum that is exactly on the cutoff from missing it by a rounding error. */
	double wanted = density_total_weight(rows) * cutoff * (1 - 1e-13), sum = 0;
	size_t taken = 0;

	while (taken < rows->count && sum < wanted)
		sum += rows->items[taken++].weight;
	return taken;
}

/*
 * A function's density grows in step with the samples, but the profile's does not while it is sparse: functions seen
 * once were lucky, and those not seen yet will turn up at the bottom of the order. By Good and Turing's estimate, the
 * unseen hold as much weight as those seen once. They dilute the rest, and they push the cutoff down the order: in real
 * programs by about the cube root of their weight over what the cutoff leaves out. How far depends on code that nobody
 * has seen, so the whole correction is also the uncertainty.
 */
struct sample_need density_predict(const struct density_rows *rows, double cutoff, const struct density_row *last,
				   double threshold)
{
	const double shortfall = threshold / last->density;
	double once = 0, sightings = 0;

	vec_each(row, rows) {
		sightings += row->sightings;
		once += row->sightings <= 1 ? row->weight : 0;
	}

	/* The samples cannot resolve a share that is less than one of them. */
	const double least = 1 / MAX(sightings, 1), unseen = once / density_total_weight(rows);
	const double excess = unseen / MAX(1 - cutoff, least), slowdown = cbrt(1 + excess) / MAX(1 - unseen, least);
	/* A threshold that is near is reached while the profile is still nearly as sparse. */
	const double correction = MIN(slowdown, shortfall);
	/* Two standard deviations of the one function at the cutoff. Among many like it, that is the unluckiest. */
	const double chance = MAX(1 + 2 / sqrt(MAX(last->sightings, 1)), MIN_SPREAD);

	return sample_need_around(shortfall * correction, chance * correction,
				  excess <= MAX_EXCESS && sightings >= MIN_SIGHTINGS);
}
