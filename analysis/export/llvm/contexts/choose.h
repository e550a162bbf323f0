/* Chooses the calling contexts that call stacks show often enough to tell apart, and puts each frame in one. */
#pragma once

#include "analysis/export/llvm/contexts/tail_calls.h"
#include "common/model/window/stack_tree.h"

/* A frame of some stacks, or one that a tail call took off them. */
struct seen_frame {
	uint32_t caller;   /* an earlier one, or STACK_ROOT if no call that is known to the binary leads here */
	uint32_t function; /* a position in the layout */
	uint32_t context;
	uint64_t vaddr; /* of its instruction */
	double stacks;	/* how many pass through it, in stacks of the mean weight */
};

struct chosen_contexts {
	VEC(struct seen_frame) frames;
	/*
	 * A node's `binary` is its function's position, and its `offset` the address of the call in its parent. A root
	 * is a function's own context, for the callers that are rare, unknown, recursive or too deep. Some have no
	 * frames.
	 */
	struct stack_tree contexts;
};

/* `ret` is all zeroes. O(frames) for each level of calls. */
void contexts_choose(struct chosen_contexts *ret, const struct stacks *stacks, int64_t binary_id,
		     struct decoded_code *code, const struct tail_calls *tails);
void chosen_contexts_clear(struct chosen_contexts *chosen);
