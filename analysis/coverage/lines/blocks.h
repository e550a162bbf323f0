/* The verdict on each block, from the marks, the rosters and the dominators. docs/reference/lines.md has the rules. */
#pragma once

#include "analysis/coverage/verdict.h"

/*
 * Fills the blocks and the time of coverage->lines. The verdicts on functions must be those on their own code, before
 * inlining is looked at. Returns what is known of each block's runs, which the caller frees.
 */
struct mark *blocks_judge(struct coverage *coverage, const struct evidence_list *evidence,
			  const struct watch_gaps *gaps);
