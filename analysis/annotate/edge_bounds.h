/*
 * What IP samples prove about which way a branch goes. They measure time, and one run of a block can cost hundreds of
 * times another's, so they give only bounds. docs/reference/annotate.md has the reasoning.
 */
#pragma once

#include "analysis/binary/code/flow_graph.h"

/* From 0 to 1 where the samples say nothing. */
struct probability_bounds {
	double min, max;
};

DEFINE_VEC(edge_bounds, struct probability_bounds)

/* One entry for each of the graph's edges. `samples` are the binary's of `event`, by link-time address. O(n log n). */
struct edge_bounds edge_bounds_find(const struct program *program, const struct flow_graph *graph,
				    const struct counts *samples, const char *event);
