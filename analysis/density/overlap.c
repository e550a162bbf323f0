#include "analysis/density/overlap.h"

#include <math.h>

#include "common/base/text/quantity.h"

/* Code this close to a sample counts as seen, since a sample speaks for its basic block. */
#define PLACE_BYTES 32
/* The error falls with this power of the samples: slower than a root, as rarer code keeps turning up. */
#define ERROR_EXPONENT (1.0 / 3)
/* The factor's error grows with its cube root, from the first of these to the second. */
#define MIN_SPREAD 1.15
#define MAX_SPREAD 2.5
/* With more of the samples alone in their place, a program of any size looks the same. */
#define MAX_UNSEEN 0.5
#define MIN_SAMPLES 100

/*
 * Each address counts by itself. Added up over a stretch of code, the errors of neighbouring blocks would cancel, and a
 * program of short blocks would look better sampled than it is.
 */
static double moved_by_chance(const struct counts *samples)
{
	double error = 0;

	/* The mean distance of a Poisson count from its expectation. */
	vec_each(sample, samples)
		error += sqrt(2 * (double)sample->count / M_PI);
	/* Heat in the wrong place is an error twice: where it is, and where it is missing. */
	return error / 2;
}

/* Places without a sample hold about as much heat as those with one (Good and Turing). */
static double unseen(const struct counts *samples)
{
	uint64_t lone = 0, here = 0;

	vec_each(sample, samples) {
		here = count_add(here, sample->count);
		if (sample != vec_last(samples) && sample[1].from / PLACE_BYTES == sample->from / PLACE_BYTES)
			continue;
		lone += here == 1;
		here = 0;
	}
	return (double)lone;
}

struct sample_overlap sample_overlap_estimate(const struct counts *samples)
{
	const double total = (double)counts_total(samples);
	const double lone = unseen(samples), misplaced = MAX(moved_by_chance(samples), lone) / total;
	const double factor = MAX(pow(misplaced / (1 - WANTED_OVERLAP), 1 / ERROR_EXPONENT), ENOUGH_SAMPLES / total);
	const double spread = MIN(MIN_SPREAD * cbrt(factor), MAX_SPREAD);
	struct sample_need need =
		sample_need_around(factor, spread, lone <= MAX_UNSEEN * total && total >= MIN_SAMPLES);

	need.low = MAX(need.low, ENOUGH_SAMPLES / total);
	return (struct sample_overlap){ 1 - misplaced, need };
}

char *sample_overlap_shortage(const struct counts *samples)
{
	if (!samples->count)
		return NULL;

	const struct sample_overlap estimate = sample_overlap_estimate(samples);
	const struct label total = format_count(counts_total(samples));

	if (estimate.need.factor <= 1)
		return NULL;
	if (counts_total(samples) < ENOUGH_SAMPLES)
		return xasprintf("%s samples are the least, and it has %s", format_count(ENOUGH_SAMPLES).text,
				 total.text);
	return xasprintf("its %s samples should overlap those of a long run by about %.0f%%, where %.0f%% is wanted",
			 total.text, floor(100 * estimate.overlap), 100 * WANTED_OVERLAP);
}
