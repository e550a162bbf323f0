/*
 * The basic blocks of one function of the layout, from the compiler's map or else by disassembly. A call does not end a
 * block. A function that was split has a graph for each part.
 */
#pragma once

#include "analysis/binary/code/program.h"

/* In place of a block's position: an edge that leaves the function or this part of it. */
#define BLOCK_OUTSIDE UINT32_MAX

struct edge {
	uint32_t to;	    /* a position in `blocks`, or BLOCK_OUTSIDE */
	uint32_t to_id;	    /* the block's id; UINT32_MAX if it leaves the function */
	uint64_t vaddr;	    /* where it leads */
	bool has_belief;    /* the compiler gave `belief` */
	bool falls_through; /* it can be followed without a taken branch */
	uint32_t belief;    /* a fraction of PROBABILITY_ONE */
	uint64_t count, mispredicts;
};

struct block {
	uint32_t id; /* the map's, or its position */
	uint32_t size;
	uint64_t vaddr;
	uint32_t first_instruction, instruction_count;
	uint32_t first_edge, edge_count; /* those that leave it, by address, each once */
	bool landing_pad;		 /* exceptions enter here, along no counted edge */
	uint64_t frequency;		 /* the compiler's, if the map has frequencies */

	uint64_t count;	  /* times it ran in the branch records, or an estimate: see block_counts.h */
	uint64_t samples; /* IP samples within it */
	double weight;	  /* of those samples */
};

struct flow_graph {
	const struct function *function;
	const struct mapped_function *mapped; /* NULL if the blocks were recovered */
	struct bytes code;		      /* from the function's address on */
	VEC(struct instruction) instructions; /* by address, padding between blocks included */
	VEC(struct block) blocks;	      /* by address */
	VEC(struct edge) edges;
	bool estimated; /* the counts come from IP samples */
};

void flow_graph_clear(struct flow_graph *graph);
/* NULL in padding and outside the function. O(log n). */
struct block *flow_graph_find_block(const struct flow_graph *graph, uint64_t vaddr);
/* NULL unless an instruction starts there. O(log n). */
const struct instruction *flow_graph_find_instruction(const struct flow_graph *graph, uint64_t vaddr);
