/* How little code holds most of the heat, and whether there are enough samples to know (docs/reference/heatmap.md). */
#pragma once

#include "analysis/heat/heatmap.h"

struct working_set {
	uint64_t buckets;
	bool settled; /* more samples would hardly enlarge it */
};

/* One set for each percentage. The map's heat is from branch records if `branches`. Linear in its buckets. */
void working_sets_find(const struct heatmap *map, bool branches, const double *percents, size_t count,
		       struct working_set *ret);
/* About how much of the heat lies in buckets that have none yet, as a fraction. An IP sample is one count. */
double working_set_unseen(const struct heatmap *map, uint64_t per_sample);
