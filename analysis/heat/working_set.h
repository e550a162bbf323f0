/* How little code holds most of the heat, and whether there are enough samples to know. See docs/reference/heatmap.md.
 */
#pragma once

#include "analysis/heat/heatmap.h"
#include "common/base/wire/json.h"

/*
 * A new array with an entry for each percentage. `blocks` and `pages` are maps of the same heat, which is from branch
 * records if `branches`. Linear in their buckets.
 */
json_t *working_set_describe(const struct heatmap *blocks, const struct heatmap *pages, bool branches,
			     const double *percents, size_t count);
/* About how much of the heat lies in buckets that have none yet, as a fraction. The map is of IP samples. */
double working_set_unseen(const struct heatmap *map);
