/* The steps that flow_graph_build() takes where the compiler left no map. */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "common/base/cursor.h"

DEFINE_VEC(addresses, uint64_t)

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

/* The length of a name without what GCC, Clang or BOLT add for a part of a split function. */
size_t stem_length(const char *name);

/* Fills in the code and the instructions, which cover every byte of the function. */
int flow_graph_decode(struct program *program, struct flow_graph *graph, struct error *err);
/* Where the indirect jumps lead, as far as their tables can be found. Sorted by `from`. */
struct transfers jump_tables_read(struct program *program, const struct flow_graph *graph);
/* Fills in the blocks, without edges. */
void flow_graph_recover_blocks(struct program *program, struct flow_graph *graph, const struct transfers *tables);
/* From the function's exception table, in no order. */
struct addresses landing_pads_read(struct program *program, const struct function *function);

struct relocated_word {
	uint64_t vaddr, value;
};

/* The parts of a split function have names that start alike. */
struct stem {
	uint64_t hash;
	const struct function *function;
};

struct exit_run {
	size_t first, count;
	bool known;
};

/* What is read once for all functions of a program, each part on first use. */
struct program_cache {
	struct bytes window; /* the data that was read last */
	uint64_t window_vaddr;
	VEC(struct relocated_word) relocations; /* by address */
	VEC(struct stem) stems;			/* by hash */
	struct addresses exits;			/* where functions jump out to: a run for each */
	struct exit_run *exits_of;		/* by position in the layout */
	bool has_relocations, has_stems;
};

/* Up to `size` bytes at a link-time address; fewer or none where the segment ends. Borrowed until the next call. */
struct cursor program_data(struct program *program, uint64_t vaddr, size_t size);
/* The pointer that the dynamic loader puts at `vaddr`, or else `stored`. */
uint64_t program_relocate(struct program *program, uint64_t vaddr, uint64_t stored);
