/* Ranks a binary's hot branches by how far the compiler's probabilities are from the measured ones. */
#pragma once

#include "analysis/annotate/annotate.h"

/* A branch is hot unless the binary's busiest has more than this many times its observations. */
#define DRIFT_HOT_RATIO 1000

struct drift_request {
	uint64_t min_count; /* observations that a branch needs: see docs/reference/annotate.md */
	uint64_t limit;
	const struct function *function; /* NULL for all */
};

/* Adds the fields that docs/reference/annotate.md lists to `report`. Disassembles each function that has counts, one at
 * a time.
 */
int drift_report(const struct annotated_binary *binary, const struct drift_request *request, json_t *report,
		 struct error *err);
