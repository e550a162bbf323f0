/* Whether the verdicts on a binary rest on enough to report dead code, or that there is none. */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"

/* A new object: `evidence` of docs/reference/deadcode.md. `uses` is by verdict. */
json_t *sufficiency_describe(const struct coverage *coverage, const struct source_use *uses, int64_t min_watched_ns);
