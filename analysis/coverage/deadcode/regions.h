/* Which dead regions are source that can be deleted. */
#pragma once

#include "analysis/coverage/coverage.h"

/* The verdict on the function that holds it. NULL if it is not the program's own, or may have run elsewhere. */
const struct verdict *region_verdict(const struct coverage *coverage, const struct dead_region *region);
/* Whether its lines never ran in another program either, where `theirs` is the verdict on its function. O(log n). */
bool region_is_idle_in(const struct coverage *coverage, const struct dead_region *region, const struct coverage *other,
		       const struct verdict *theirs, int64_t min_watched_ns);
