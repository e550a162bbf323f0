/* Counts for the formats that have no place for weights. */
#pragma once

#include "common/model/profile.h"

/* Rounded, and held between 0 and COUNT_MAX. */
uint64_t nearest_count(double value);

/*
 * The counts that one period throughout would have given, with the same totals. False, with `ret` empty, if the
 * records that an export uses have one period already.
 */
bool profile_scale_by_weight(const struct profile *profile, struct profile *ret);
