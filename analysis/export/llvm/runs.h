/* How often each instruction of a function ran, by its ranges. */
#pragma once

#include "analysis/binary/code/flow_graph.h"

/* Whether a range can run across it, as it makes no taken branch. llvm-profgen lets an indirect jump pass. */
static inline bool instruction_can_be_passed(const struct instruction *instruction)
{
	return !instruction_is_call(instruction) && instruction->flow != FLOW_JUMP && instruction->flow != FLOW_RETURN;
}

/*
 * A new array, by the position of the instruction. A range is left out if it does not fit the instructions or, unless
 * it is `estimated`, if it runs across one that cannot be passed. The others are added to `kept`, which may be NULL.
 */
uint64_t *runs_of_ranges(const struct flow_graph *graph, const struct counts *ranges, bool estimated, uint64_t *kept);
