/* The two ways to come by counts for each calling context. Each adds them to an empty counter. */
#pragma once

#include "analysis/export/llvm/contexts/counter.h"
#include "common/model/stack.h"

/*
 * From the ranges and calls that an import has placed in their contexts. False, with nothing added, unless they stand
 * for nearly all of the binary's `ranges`.
 */
bool contexts_from_records(struct context_counter *counter, const struct stacks *placed, int64_t binary_id,
			   const struct counts *ranges);

/*
 * Shares each count of `flow` out among the contexts that the call stacks show. The shares of a count add up to it, so
 * thin stacks make nothing look cold: what they do not show stays with the function itself. `flow` is from branch
 * records, or `estimated`.
 */
void contexts_from_stacks(struct context_counter *counter, const struct stacks *stacks, int64_t binary_id,
			  const struct profile *flow, bool estimated);
