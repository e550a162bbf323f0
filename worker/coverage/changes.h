/* The changes of coverage in a diff, as JSON. */
#pragma once

#include "analysis/diff/coverage.h"
#include "common/base/wire/json.h"

/* A new object: before and after, transitions, and the `limit` functions that matter most. */
json_t *coverage_changes_describe(const struct diff_coverage_side sides[SIDES], bool same_build, size_t limit);
