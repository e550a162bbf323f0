/* Chooses what the sides' weights are divided by, so that sides of different length can be compared. */
#pragma once

#include "worker/diff/sides.h"

enum measure {
	PER_SECOND,
	PER_RUN,
	PER_SAMPLE, /* shares, where a side does not tell how much it used */
};

static inline const char *measure_name(enum measure measure)
{
	return measure == PER_SECOND ? "second" : measure == PER_RUN ? "run" : "sample";
}

/* Obeys the request's `per`. Sets the lengths and the drift of `scale`, whose wholes must be set. */
int diff_choose_measure(const struct diff_sides *sides, struct diff_scale *scale, enum measure *ret, struct error *err);
