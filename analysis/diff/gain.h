/* How much more a part costs than before, and how much of that chance or a varying load could explain. */
#pragma once

#include "analysis/diff/diff.h"

/* Some of a side's time, or one of its runs. */
struct load_part {
	double length, weight;
};

DEFINE_VEC(load_parts, struct load_part)

/* For diff_scale.drift. Each side's parts are in order of time. It is 0 unless a side has more than one. */
double diff_drift(const struct load_parts parts[SIDES]);

/* Weight for each second or run. */
double diff_rate(const struct amount amounts[SIDES], const struct diff_scale *scale, enum side side);
/* Both in percent of the before side's whole rate, so the gains of all parts add up to that of the whole. */
double diff_gain(const struct amount amounts[SIDES], const struct diff_scale *scale);
double diff_gain_noise(const struct amount amounts[SIDES], const struct diff_scale *scale);
/* Also if the noise is not known. */
bool diff_gain_stands_out(const struct amount amounts[SIDES], const struct diff_scale *scale);
