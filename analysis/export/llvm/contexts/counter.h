/*
 * Counts code by calling context. A context is a function and the calls that led to it, inlined or not. In the tree it
 * nests under its caller, but unlike an inlined function it adds nothing to the caller's count.
 */
#pragma once

#include "analysis/export/llvm/contexts/tail_calls.h"
#include "analysis/export/llvm/places.h"

/* A function or an inlined copy that ran in a context, so that all its probes are to be listed there. */
struct body_in_context {
	const struct sample_node *context;
	uint32_t body;
};

struct context_counter {
	struct sample_places *places; /* borrowed; set it and `code.program`, and leave the rest zeroes */
	struct decoded_code code;
	struct sample_tree tree;
	VEC(struct body_in_context) ran;
};

/* What one function of the layout did when it was reached in one way. */
struct context_counts {
	const struct addresses *calls; /* their instructions, outermost first */
	const struct flow_graph *graph;
	const uint64_t *runs;	       /* of each instruction */
	const struct counts *branches; /* that start in it */
};

void context_counter_clear(struct context_counter *counter);
/* Linear in the function. With pseudo-probes, the rules are llvm-profgen's. */
void context_counter_add(struct context_counter *counter, const struct context_counts *counts);
/*
 * Call it after the last addition. `ret` is empty, and gets a function named [CALLER:PLACE @ CALLEE] for each hot
 * context. The cold ones of a function are merged into [CALLEE]. They share out `records` by their counts.
 */
void context_counter_finish(struct context_counter *counter, uint64_t records, struct sample_tree *ret);
