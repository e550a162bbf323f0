/* A function's blocks, with what the compiler believed and what was measured. */
#pragma once

#include "analysis/annotate/block_counts.h"
#include "analysis/annotate/edge_bounds.h"
#include "analysis/annotate/parts.h"
#include "analysis/binary/dwarf/debug_info.h"

/* A binary with its counts. All of it is borrowed. */
struct annotated_binary {
	struct program *program;
	struct debug_info *debug_info; /* or NULL */
	const struct profile *profile;
	const char *event;
};

/* A function with its cold parts, and their sums. */
struct annotation {
	const struct annotated_binary *binary;
	struct function_parts parts;
	uint32_t *first_numbers; /* for each part: blocks without an id of the function's map are numbered from here */
	uint64_t samples;
	double weight, instructions_run;
	uint64_t entries;	  /* the count of the first block */
	uint64_t entry_frequency; /* the compiler's for it */
};

/* Only `binary` is set beforehand. Linear in the size of the function. */
int annotation_build(struct annotation *annotation, const struct function *function, struct error *err);
void annotation_clear(struct annotation *annotation);

/* A part that was outlined into a function of its own has a map of its own, whose ids would clash. */
static inline bool has_map_ids(const struct annotation *annotation, const struct flow_graph *graph)
{
	return graph->mapped && graph->mapped == annotation->parts.items[0].mapped;
}

static inline double instructions_run(const struct block *block)
{
	return (double)block->count * block->instruction_count;
}

/* Where the compiler's probabilities come from: "profile", "static", "unknown", or "none" if it recorded none. */
const char *annotate_beliefs(const struct program *program);
/* Times that the block was left, by all its edges. */
uint64_t annotate_outflow(const struct flow_graph *graph, const struct block *block);
/* What the IP samples prove about each edge of a counted graph. Empty if branch records measured them. */
struct edge_bounds annotate_bounds(const struct annotated_binary *binary, const struct flow_graph *graph);
