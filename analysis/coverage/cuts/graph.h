/* The references of a survey as a graph. Its nodes are the verdicts, and then the holders. */
#pragma once

#include "analysis/coverage/cuts/site.h"

enum node_fate {
	NODE_MAY_GO,
	NODE_STAYS,
	NODE_SHIELDED,
};

struct cut_edge {
	uint32_t from, to;
	const struct reference *reference; /* NULL if only the survey's hosts show it */
};

struct cut_node {
	uint32_t name, file, line;
	uint8_t fate;
	bool is_exported;
};

struct cut_graph {
	const struct coverage *coverage;
	const uint8_t *roles;
	uint32_t verdicts, count;
	struct cut_node *nodes;
	VEC(struct cut_edge) in, out;	/* by `to`, and by `from` */
	uint32_t *first_in, *first_out; /* by node, and one more */
};

#define cut_graph_each(edge, graph, way, node) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                        \
	for (const struct cut_edge *edge = (graph)->way.items + (graph)->first_##way[node];                            \
	     (edge) < (graph)->way.items + (graph)->first_##way[(node) + 1]; (edge)++)

struct cut_graph cut_graph_of(const struct coverage *coverage, const uint8_t *roles);
void cut_graph_clear(struct cut_graph *graph);

struct cut_site cut_graph_site(const struct cut_graph *graph, const struct cut_edge *edge);
struct cut_site cut_graph_export(const struct cut_graph *graph, uint32_t node);
