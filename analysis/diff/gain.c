#include "analysis/diff/gain.h"

#include <math.h>

/* A load drifts, so neighbouring windows are not separate draws. A few long batches of them nearly are. */
#define BATCHES 6
/* Even batches are alike where the load drifts slowly, so this many count as one draw. */
#define BATCHES_PER_DRAW 2.5
/* However bursty one side is, it is no chance if each batch of the other has this many times its busiest. */
#define CLEAR_FACTOR 2

static struct load_part sum_parts(const struct load_part *parts, size_t count)
{
	struct load_part sum = { 0 };

	for (size_t i = 0; i < count; i++) {
		sum.length += parts[i].length;
		sum.weight += parts[i].weight;
	}
	return sum;
}

double diff_drift(const struct load_parts parts[SIDES])
{
	double squares = 0, step = 0, rates[SIDES], batches[SIDES] = { 0 };
	double least[SIDES] = { 1, 1 }, most[SIDES] = { 1, 1 }; /* of the batches' rates, in those of their sides */

	for (enum side side = 0; side < SIDES; side++) {
		const struct load_part whole = sum_parts(parts[side].items, parts[side].count);
		struct load_part batch = { 0 };

		if (whole.length <= 0 || whole.weight <= 0)
			return 0;
		step += 1 / whole.length;
		rates[side] = whole.weight / whole.length;
		vec_each(part, &parts[side]) {
			batch = sum_parts((struct load_part[]){ batch, *part }, 2);
			if (batch.length < 0.9 * whole.length / BATCHES &&
			    (part != vec_last(&parts[side]) || !batch.length))
				continue;

			const double load = batch.weight / batch.length / rates[side];
			squares += batch.length * pow(load - 1, 2);
			least[side] = MIN(least[side], load);
			most[side] = MAX(most[side], load);
			batches[side]++;
			batch = (struct load_part){ 0 };
		}
	}

	const double freedom = batches[BEFORE] + batches[AFTER] - SIDES;
	const enum side high = rates[AFTER] > rates[BEFORE] ? AFTER : BEFORE;
	if (freedom <= 0)
		return 0;

	/* A variance from few batches may be far too small. The factor follows Student's t. */
	const double drift = (NOISE_DEVIATIONS + 8 / freedom) * sqrt(BATCHES_PER_DRAW * squares / freedom * step);
	return batches[high] >= BATCHES - 1 && least[high] > 0
		       ? MIN(drift, log(CLEAR_FACTOR * most[!high] / least[high]))
		       : drift;
}

double diff_rate(const struct amount amounts[SIDES], const struct diff_scale *scale, enum side side)
{
	return scale->lengths[side] > 0 ? amounts[side].weight / scale->lengths[side] : 0;
}

static double percent_of_before(double rate, const struct diff_scale *scale)
{
	const double whole = diff_rate(scale->wholes, scale, BEFORE);

	return whole > 0 ? 100 * rate / whole : 0;
}

double diff_gain(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	return percent_of_before(diff_rate(amounts, scale, AFTER) - diff_rate(amounts, scale, BEFORE), scale);
}

/* Samples arrive by Poisson's law. A change of load multiplies what a part already cost, and so explains no new one. */
double diff_gain_noise(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	double steps[SIDES], hits = 0, reach = 0;

	for (enum side side = 0; side < SIDES; side++) {
		const struct amount *known = amounts[side].count ? amounts : scale->wholes;

		/* What one sample adds to the rate. */
		steps[side] = diff_rate(known, scale, side) / MAX((double)known[side].count, 1);
		if (steps[side] <= 0)
			return 0;
		hits += (double)amounts[side].count;
		reach += 1 / steps[side];
	}

	const double step = steps[BEFORE] + steps[AFTER];
	const double sampling = NOISE_DEVIATIONS * sqrt(hits / reach * step) + step / 2;
	const double lower = MIN(diff_rate(amounts, scale, BEFORE), diff_rate(amounts, scale, AFTER));

	return percent_of_before(hypot(sampling, lower * expm1(MIN(scale->drift, 10))), scale);
}

bool diff_gain_stands_out(const struct amount amounts[SIDES], const struct diff_scale *scale)
{
	return !scale->independent || fabs(diff_gain(amounts, scale)) > diff_gain_noise(amounts, scale);
}
