/* The report of `profctl annotate`: a function's blocks, with what the compiler believed and what was measured. */
#pragma once

#include "analysis/annotate/block_counts.h"
#include "analysis/annotate/edge_bounds.h"
#include "analysis/binary/dwarf/debug_info.h"

/* A binary with its counts. All of it is borrowed. */
struct annotated_binary {
	struct program *program;
	struct debug_info *debug_info; /* or NULL */
	const struct profile *profile;
	const char *event;
};

/* Adds the fields that docs/reference/annotate.md lists to `report`. Linear in the size of the function. */
int annotate_function(const struct annotated_binary *binary, const struct function *function, json_t *report,
		      struct error *err);

/* Where the compiler's probabilities come from: "profile", "static", "unknown", or "none" if it recorded none. */
const char *annotate_beliefs(const struct program *program);
/* Adds `file` and `line` to the object, if they are known. */
void annotate_put_source(const struct annotated_binary *binary, uint64_t vaddr, json_t *object);
/* Times that the block was left, by all its edges. */
uint64_t annotate_outflow(const struct flow_graph *graph, const struct block *block);
/* What the IP samples prove about each edge of a counted graph. Empty if branch records measured them. */
struct edge_bounds annotate_bounds(const struct annotated_binary *binary, const struct flow_graph *graph);
/* A new object with the address, counts and probabilities of the graph's edge at `position`. */
json_t *annotate_edge(const struct flow_graph *graph, const struct edge_bounds *bounds, size_t position,
		      uint64_t outflow);
