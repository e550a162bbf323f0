/* The cutoff rule, and how its figure grows with more samples. */
#include "analysis/density/density.h"

/* Fitted to traces of a program with a long tail of functions; docs/reference/density.md has the errors that remain. */
#define UNSEEN_SLOWDOWN 1.25
#define ROUGH_SLOWDOWN 1.5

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
 * unseen hold as much weight as those seen once. The figure is too high by about that weight's ratio to what the
 * cutoff leaves out.
 */
struct density_need density_predict(const struct density_rows *rows, double cutoff, double shortfall)
{
	double total = density_total_weight(rows), unseen = 0, sightings = 0;

	vec_each(row, rows) {
		sightings += row->sightings;
		unseen += row->sightings <= 1 ? row->weight : 0;
	}

	/* A cutoff near 100% leaves out less than one sample, which the samples cannot resolve. */
	double left_out = total * MAX(1 - cutoff, 1 / MAX(sightings, 1));
	double slowdown = 1 + UNSEEN_SLOWDOWN * unseen / left_out;

	return (struct density_need){ .factor = shortfall * slowdown, .sparse = slowdown > ROUGH_SLOWDOWN };
}
