/*
 * Whether IP samples are enough to optimize with, by how close they should be to those of an endless run. The
 * thresholds of density are made for branch records. docs/internals/performance.md has the measurements.
 */
#pragma once

#include "analysis/density/need.h"
#include "common/model/profile.h"

#define WANTED_OVERLAP 0.9
/* With fewer, a program's rarer phases may have been missed altogether. */
#define ENOUGH_SAMPLES 1000

struct sample_overlap {
	double overlap;		 /* the expected fraction of the heat that both profiles put in the same place */
	struct sample_need need; /* its factor is at most 1 if these are enough */
};

/* `samples` are IP samples, at least one. Linear in them. */
struct sample_overlap sample_overlap_estimate(const struct counts *samples);
/* A clause on why the samples are too few, which the caller frees; NULL if they are enough, or if there are none. */
char *sample_overlap_shortage(const struct counts *samples);
