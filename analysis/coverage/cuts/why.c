/* What holds one function. */
#include "analysis/coverage/cuts/cuts.h"
#include "analysis/coverage/cuts/graph.h"

void cuts_why(const struct coverage *coverage, const uint8_t *roles, const struct positions *verdicts,
	      struct cut_sites *ret)
{
	CLEANUP(cut_graph_clear) struct cut_graph graph = cut_graph_of(coverage, roles);

	vec_each(verdict, verdicts) {
		CLEANUP(freep) const struct cut_edge **onward = xcalloc(graph.count, sizeof(struct cut_edge *));
		CLEANUP(positions_clear) struct positions queue = { 0 };
		struct cut_sites *chain = &ret[verdict - verdicts->items];
		uint32_t start = *verdict, best = 0;

		vec_push(&queue, start);
		/* Code that ran is the best start, then what stays for another reason, and then the furthest caller. */
		for (size_t i = 0; i < queue.count && best < 3; i++) {
			const uint32_t node = queue.items[i];
			const bool is_function = node < graph.verdicts;
			const uint32_t worth =
				!i									   ? 0
				: is_function && coverage->verdicts.items[node].state == COVERAGE_EXECUTED ? 3
				: is_function && roles[node] == ROLE_SHIELD				   ? 2
									    : graph.nodes[node].fate == NODE_STAYS;

			if (worth > best || !best) {
				start = node;
				best = worth;
			}
			cut_graph_each(edge, &graph, in, node)
			{
				if (!onward[edge->from] && edge->from != *verdict) {
					onward[edge->from] = edge;
					vec_push(&queue, edge->from);
				}
			}
		}
		if (!best && graph.nodes[start].is_exported)
			vec_push(chain, cut_graph_export(&graph, start));
		for (const struct cut_edge *edge = onward[start]; edge; edge = onward[edge->to])
			vec_push(chain, cut_graph_site(&graph, edge));
	}
}

const struct holder *cuts_table_of(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct reference_table *table = &coverage->survey->references;
	const uint32_t leader = verdict->function->leader;

	for (size_t i = vec_upper_bound(table, to, leader); i-- && table->items[i].to == leader;) {
		const uint32_t from = table->items[i].from;

		if (from & HOLDER_BIT && table->holders.items[from - HOLDER_BIT].kind <= HOLDER_VTABLE)
			return &table->holders.items[from - HOLDER_BIT];
	}
	return NULL;
}
