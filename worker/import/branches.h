/*
 * The text of `perf script` does not say whether its stacks hold every taken branch, only some kinds, or the calls that
 * were open. The code does: a whole stack's ranges run over no jump, call or return.
 */
#pragma once

#include "analysis/binary/code/instruction.h"
#include "analysis/binary/elf/elf_file.h"
#include "store/store.h"

/* All zeroes is an empty one. */
struct branch_census {
	double sources[FLOW_INVALID + 1];      /* entries, by the instruction that they leave */
	double crossed[FLOW_INVALID + 1];      /* ranges, by the first instruction in them that cannot be run over */
	double ranges;			       /* that were followed through the code */
	double foreign_returns;		       /* entries from another binary to the end of a call */
	double kept_ranges, impossible_ranges; /* of the whole recording. The caller adds these up */
};

/* Adds the staged branches and ranges of one binary. */
void branch_census_add(struct branch_census *census, struct store *staging, int64_t binary_id, struct elf_file *file);
/* `like_calls` is what the stacks' shape suggests, which decides if there was no code to look at. */
bool branch_census_is_partial(const struct branch_census *census, bool like_calls);
