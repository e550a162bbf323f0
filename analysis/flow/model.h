/* The sampled functions of a binary as one network, with what was seen of each block and each call. */
#pragma once

#include "analysis/binary/code/program.h"
#include "analysis/flow/circulation.h"

#define NO_ROUTINE UINT32_MAX
/* Flows are in samples for each instruction. Every arc counts as seen this often, which keeps its flow above 0. */
#define FLOW_TRACE 1e-4

struct flow_block {
	uint64_t vaddr, last; /* of its first and its last instruction */
	uint32_t arc, way_in; /* its own, and the one for what no edge brings */
	uint32_t instructions;
	struct counts samples; /* borrowed */
	uint32_t first_edge, edge_count, first_call, call_count;
};

struct flow_edge {
	uint64_t to;
	uint32_t arc;
	bool is_taken; /* and not fallen through */
	bool leads_to_samples;
};

/* A call, or a jump that leaves for another function. */
struct flow_call {
	uint64_t vaddr, target; /* the latter is 0 if it is indirect */
	uint32_t arc;		/* of its block, or of the jump's edge */
	uint32_t callee;	/* a position in `routines`, or NO_ROUTINE */
	uint8_t size;
	bool is_jump;
	double stacks;
	double implied; /* if indirect: the flow that the entries of its targets suggest */
};

struct flow_routine {
	const struct function *function;
	uint32_t entry_arc, first_arc; /* into its first block, and that block's own */
	double stacks;		       /* in which it was called */
	double stray_stacks;	       /* those of them in which that was by no known call */
	bool is_part;		       /* of another, whose jumps lead straight to its first block */
};

struct flow_model {
	struct circulation network;
	VEC(struct flow_routine) routines; /* by address, as are the next two */
	VEC(struct flow_block) blocks;
	VEC(struct flow_call) calls;
	VEC(struct flow_edge) edges;
	/* Stacks by indirect call, as a position in `calls`, and callee, as one in `routines` or NO_ROUTINE. */
	struct counts targets;
};

static inline double flow_of(const struct flow_model *model, uint32_t arc)
{
	return model->network.arcs.items[arc].flow;
}

/* `model` is zeroed, and must be cleared in any case. */
int flow_model_build(struct flow_model *model, struct program *program, const struct counts *samples,
		     const struct counts *call_edges, struct error *err);
void flow_model_clear(struct flow_model *model);

/* A position in `routines`, or NO_ROUTINE. */
uint32_t flow_model_find_routine(const struct flow_model *model, uint64_t vaddr);

void flow_model_add_stacks(struct flow_model *model, const struct layout *layout, const struct counts *call_edges);
/* Sets `implied` by the flows so far. */
void flow_model_imply_calls(struct flow_model *model);
/* After that, the part of an indirect call's flow that goes to one of `targets`. */
double flow_to_target(const struct flow_model *model, const struct count *target);

/* Finds the flows. */
void flow_model_fit(struct flow_model *model);
/* The ranges and branches that such flows would have left. */
void flow_model_write(const struct flow_model *model, struct profile *profile);
