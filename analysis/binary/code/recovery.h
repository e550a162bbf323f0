/* The steps that flow_graph_build() takes where the compiler left no map. */
#pragma once

#include "analysis/binary/code/flow_graph.h"

/* A way from one instruction of a graph, by position, to an address. */
struct transfer {
	uint32_t from;
	uint64_t to;
};

DEFINE_VEC(transfers, struct transfer)

/* The position of the instruction that covers an address within the function. */
static inline size_t instruction_position(const struct flow_graph *graph, uint64_t vaddr)
{
	return vec_upper_bound(&graph->instructions, vaddr, vaddr) - 1;
}

static inline bool function_holds(const struct function *function, uint64_t vaddr)
{
	return vaddr - function->vaddr < function->size;
}

static inline const uint8_t *instruction_bytes(const struct flow_graph *graph, const struct instruction *instruction)
{
	return graph->code.items + (instruction->vaddr - graph->function->vaddr);
}

/* Fills in the code and the instructions, which cover every byte of the function. */
int flow_graph_decode(struct program *program, struct flow_graph *graph, struct error *err);
/* Where the indirect jumps lead, as far as their tables can be found. Sorted by `from`. */
struct transfers jump_tables_read(struct program *program, const struct flow_graph *graph);
/*
 * The same, but it errs towards too many. False if some jump may compute a target that is not among them. A jump
 * through a plain pointer does not count as one.
 */
bool jump_tables_prove(struct program *program, const struct flow_graph *graph, struct transfers *ret);
/* Fills in the blocks, without edges. */
void flow_graph_recover_blocks(struct program *program, struct flow_graph *graph, const struct transfers *tables);

/* An exception within these bytes leads to `pad`. */
struct call_site {
	uint64_t vaddr, size, pad;
};

DEFINE_VEC(call_sites, struct call_site)

/* From the function's exception table. */
struct call_sites landing_pads_read(struct program *program, const struct function *function);
