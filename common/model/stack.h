/*
 * Call stacks as a tree of frames, whose roots are the outermost callers. A frame is a binary and a file offset. The
 * innermost frame of a stack has the offset of the sampled instruction, and so has one that a signal or an entry into
 * the kernel interrupted. Every other has that of the last byte of its call, so all frames are looked up alike.
 */
#pragma once

#include "common/base/vec.h"

#define STACK_ROOT UINT32_MAX
/* Frames of the user's code and the kernel's together. A deeper stack keeps its innermost ones. */
#define MAX_STACK_DEPTH 512

/* Why the walk of a stack ended. The values are stored. */
enum stack_end {
	STACK_COMPLETE = 0,
	STACK_NO_TABLE = 1,   /* the binary's unwind table was not ready, or its file was not at hand */
	STACK_NO_RULE = 2,    /* neither a table nor a frame pointer leads on, as in JIT code */
	STACK_COPY_SHORT = 3, /* the stack was larger than the copy of it */
	STACK_TOO_DEEP = 4,
	STACK_AS_RECORDED = 5, /* another tool walked it, and does not say whether it reached the end */
	STACK_ENDS,

	/*
	 * These are no stacks, but pieces of branch records that are kept like them. The two innermost frames are the
	 * instructions at which a piece ends and starts, and the others the calls within their binary that led there.
	 */
	STACK_OF_RANGE = 8,
	STACK_OF_CALL = 9,	/* or of another branch to a different function */
	STACK_OF_UNPLACED = 10, /* one frame, for a range whose callers are in doubt */
	STACK_KINDS,
};

struct stack_node {
	uint32_t parent; /* a lower position, or STACK_ROOT */
	uint32_t binary; /* a position in the owner's list of binaries or images */
	uint64_t offset;
};

/* The samples that had one stack. */
struct stack_count {
	uint32_t node;	 /* the innermost frame */
	uint32_t thread; /* a position in the owner's list of thread names */
	enum stack_end end;
	uint64_t count;
	double weight; /* the sum of their periods, so that stacks and IP samples are in the same unit */
};

/* Stacks as queries get them. No two nodes are equal, and no two counts have the same node, thread and end. */
struct stacks {
	VEC(int64_t) binary_ids;
	struct strings threads; /* inert */
	VEC(struct stack_node) nodes;
	VEC(struct stack_count) counts;
};

static inline void stacks_clear(struct stacks *stacks)
{
	vec_clear(&stacks->binary_ids);
	strings_clear(&stacks->threads);
	vec_clear(&stacks->nodes);
	vec_clear(&stacks->counts);
}
