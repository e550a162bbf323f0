/* Lays a profile over a function's blocks and edges. */
#pragma once

#include "analysis/binary/code/flow_graph.h"
#include "analysis/heat/function_heat.h"
#include "analysis/heat/heatmap.h"

/* An estimate is the number of samples that a block would have if it were this many instructions long, rounded up. */
#define ESTIMATE_INSTRUCTIONS 5

/* Sums of differences must not saturate on the way. */
typedef __int128 wide;

/*
 * `profile` is the whole binary's, by link-time address; only the function's part is visited. If the binary has ranges,
 * they and the branches give the counts, and a target of an indirect jump that was not known gets an edge. Otherwise
 * the counts are estimates from the IP samples, which compare only with each other.
 * A block's count is that of its first instruction. Earlier counts are replaced. O(n log n) in instructions and counts.
 */
void flow_graph_count(struct flow_graph *graph, const struct profile *profile);

/* The functions in which any count starts or a branch ends, by address. */
struct function_list functions_with_counts(const struct layout *layout, const struct profile *profile);
