/* What tells the calling contexts of one binary's counts. */
#pragma once

#include "common/model/stack.h"

struct context_input {
	int64_t binary_id;
	struct stacks stacks; /* those that pass through it */
	struct stacks placed; /* its ranges and calls that have a context: see STACK_OF_RANGE */
};

static inline void context_input_clear(struct context_input *input)
{
	stacks_clear(&input->stacks);
	stacks_clear(&input->placed);
}
