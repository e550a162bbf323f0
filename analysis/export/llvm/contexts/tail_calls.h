/* Finds the frames that tail calls have taken off a stack, from the branches that are known to have been taken. */
#pragma once

#include "analysis/binary/code/decoded.h"
#include "analysis/export/llvm/names.h"

/* A call, or a jump to another function. The parts of a split function have one key. */
struct call_edge {
	uint64_t source; /* the address of a call, or the key of the function that jumps */
	uint64_t vaddr;
	uint64_t callee; /* its key */
};

DEFINE_VEC(call_edges, struct call_edge)

struct tail_calls {
	struct function_names *names;
	struct call_edges calls, jumps; /* by source */
};

/* Borrows the names. */
void tail_calls_init(struct tail_calls *tails, struct function_names *names, struct decoded_code *code,
		     const struct counts *branches);
void tail_calls_clear(struct tail_calls *tails);
/*
 * Whether the call at `vaddr` is known to lead to `callee`, directly or by exactly one chain of tail calls. Their
 * addresses are then appended to `path`. The search is bounded.
 */
bool tail_calls_follow(const struct tail_calls *tails, uint64_t vaddr, const struct function *callee,
		       struct addresses *path);
