/* The flow graph of a whole binary, while its block table is being made. */
#pragma once

#include "analysis/binary/code/recovery.h"
#include "analysis/binary/survey/survey.h"

/* Bits of node.notes. */
enum {
	NODE_ROOT = 0x01,      /* it may be entered along no edge */
	NODE_REACHED = 0x02,   /* by decoding from a known entry */
	NODE_EXITS = 0x04,     /* it may be left along no edge, other than by an error */
	NODE_FAILS = 0x08,     /* every path from it aborts or throws */
	NODE_HANDLES = 0x10,   /* it runs only after an exception or a failed allocation */
	NODE_HAS_POINT = 0x20, /* an instruction that may be probed */
	NODE_IS_QUIET = 0x40,  /* nothing in it calls, faults or waits */
};

struct node {
	uint64_t vaddr;
	uint32_t size, function;
	uint8_t notes, probe_distance;
};

enum link_kind {
	LINK_FLOW,
	LINK_GUESS, /* from a call to a label after it, which is data if the call never returns */
	LINK_THROW,
	LINK_NO_MEMORY,
	LINK_CALL, /* to the start of a function */
};

/* An edge between two nodes. */
struct link {
	uint32_t from, to;
	uint8_t kind; /* enum link_kind */
};

/* The positions of the links at each node: those of node i are from first[i] up to first[i + 1]. */
struct link_index {
	uint32_t *first, *links;
};

struct block_graph {
	struct program program;
	struct survey *survey;
	VEC(struct node) nodes; /* by address */
	VEC(struct link) links;
	struct link_index out, in;
	bool *in_doubt;	  /* by position in the survey: not all of its code, or not all ways into it, are known */
	uint8_t *callees; /* by position in the layout: what block_graph_callee() has found */
};

void block_graph_clear(struct block_graph *graph);
/* Fills in `out` and `in`. */
void block_graph_index(struct block_graph *graph);

/* Declares `link`, a pointer to each link of a node in turn. `side` is `out` or `in`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define block_graph_each(link, graph, side, node)                                                                      \
	for (const uint32_t *at_ = &(graph)->side.links[(graph)->side.first[node]],                                    \
			    *end_ = &(graph)->side.links[(graph)->side.first[(node) + 1]];                             \
	     at_ < end_; at_++)                                                                                        \
		for (const struct link *link = &(graph)->links.items[*at_]; (link); (link) = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

enum callee {
	CALLEE_ORDINARY = 1,
	CALLEE_ALLOCATES,
	CALLEE_PANICS,
	CALLEE_ABORTS,	 /* and compilers know that it does not return */
	CALLEE_RECOVERS, /* Go resumes a function at a call of it, after a panic */
};

/* The stages, in their order. */
void block_graph_cut(struct block_graph *graph);
void block_graph_mark_errors(struct block_graph *graph);
/* The immediate dominator of each node, or BLOCK_NONE. The caller frees it. O(m log n). */
uint32_t *block_graph_dominators(const struct block_graph *graph);

/* What a call or a jump leads to, by its name. */
enum callee block_graph_callee(struct block_graph *graph, const struct instruction *instruction);
/* Whether the block that ends in the branch at `last` tests a result for NULL, and then whether NULL takes it. */
bool block_graph_tests_result(const struct block_graph *graph, const struct flow_graph *code, size_t call, size_t last,
			      bool *ret_jumps);
/* A hash of a function's instructions, without the addresses that depend on where it was linked. */
uint64_t block_graph_shape(const struct block_graph *graph, const struct flow_graph *code);
