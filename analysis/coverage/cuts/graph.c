#include "analysis/coverage/cuts/graph.h"

#include "common/base/map.h"

static const struct holder *holder_of(const struct cut_graph *graph, uint32_t node)
{
	return node < graph->verdicts ? NULL
				      : &graph->coverage->survey->references.holders.items[node - graph->verdicts];
}

static uint64_t place_key(const struct cut_graph *graph, const struct cut_node *node)
{
	return hash_word(hash_text(survey_string(graph->coverage->survey, node->file)) + node->line);
}

static void list_nodes(struct cut_graph *graph)
{
	const struct coverage *coverage = graph->coverage;

	for (uint32_t i = 0; i < graph->verdicts; i++) {
		const struct verdict *verdict = &coverage->verdicts.items[i];
		const struct surveyed_function *function = verdict->function;
		/* What the compiler wrote, such as a thunk, goes with what names it. */
		const bool may_go = graph->roles[i] == ROLE_DEAD ||
				    (!verdict_has_source(verdict) && verdict->state == COVERAGE_NEVER_ENTERED);

		graph->nodes[i] = (struct cut_node){ function->source_name, function->file, function->line,
						     may_go			      ? NODE_MAY_GO
						     : graph->roles[i] == ROLE_SHIELD ? NODE_SHIELDED
										      : NODE_STAYS };
	}
	vec_each(part, &coverage->survey->functions)
		graph->nodes[coverage->verdict_positions[part->leader]].is_exported |= part->flags & SURVEYED_EXPORTED;
	for (uint32_t i = graph->verdicts; i < graph->count; i++) {
		const struct holder *holder = holder_of(graph, i);

		graph->nodes[i] =
			(struct cut_node){ holder->name, holder->file, holder->line,
					   holder->is_pinned ? NODE_STAYS : NODE_MAY_GO, holder->is_exported };
	}
}

/* The node of each holder. With --lines, a function that exists only inlined may be listed or ignored in its own right.
 */
static uint32_t *match_holders(const struct cut_graph *graph)
{
	uint32_t *nodes = xcalloc(graph->count - graph->verdicts + 1, sizeof(*nodes));
	CLEANUP(map_clear) struct map listed = { 0 };

	for (uint32_t i = 0; i < graph->verdicts; i++)
		if (graph->roles[i] != ROLE_STAYS &&
		    graph->coverage->verdicts.items[i].function->flags & SURVEYED_ONLY_INLINED)
			map_put(&listed, place_key(graph, &graph->nodes[i]), &graph->nodes[i]);
	for (uint32_t i = graph->verdicts; i < graph->count; i++) {
		const struct cut_node *same = listed.count && holder_of(graph, i)->kind == HOLDER_INLINED
						      ? map_get(&listed, place_key(graph, &graph->nodes[i]))
						      : NULL;

		nodes[i - graph->verdicts] = same ? (uint32_t)(same - graph->nodes) : i;
	}
	return nodes;
}

static void list_edges(struct cut_graph *graph)
{
	const struct survey *survey = graph->coverage->survey;
	const uint32_t *verdicts = graph->coverage->verdict_positions;
	CLEANUP(freep) uint32_t *holders = match_holders(graph);
	CLEANUP(freep) bool *has_copy = xcalloc(graph->count + 1, sizeof(bool));

	vec_each(reference, &survey->references) {
		const uint32_t from = reference->from, to = reference->to;
		const struct cut_edge edge = { from & HOLDER_BIT ? holders[from - HOLDER_BIT] : verdicts[from],
					       to & HOLDER_BIT ? holders[to - HOLDER_BIT] : verdicts[to], reference };

		has_copy[edge.to] |= reference->kind == REFERENCE_INLINED;
		if (edge.from != edge.to)
			vec_push(&graph->in, edge);
	}
	for (uint32_t i = 0; i < graph->verdicts; i++) {
		const struct surveyed_function *function = graph->coverage->verdicts.items[i].function;

		if (graph->nodes[i].fate == NODE_MAY_GO && (!has_copy[i] || function->flags & SURVEYED_POSSIBLE_HOSTS))
			for (uint32_t h = 0; h < function->host_count; h++)
				vec_push(&graph->in, { verdicts[survey->hosts.items[function->first_host + h]], i });
	}
}

/* Copies the edges in the order of one end, and returns where each node's begin. */
static uint32_t *sort_edges(const struct cut_graph *graph, const struct cut_edge *edges, bool by_from,
			    struct cut_edge *ret)
{
	uint32_t *first = xcalloc(graph->count + 2, sizeof(*first));

	for (size_t i = 0; i < graph->in.count; i++)
		first[(by_from ? edges[i].from : edges[i].to) + 2]++;
	for (uint32_t i = 0; i < graph->count; i++)
		first[i + 2] += first[i + 1];
	for (size_t i = 0; i < graph->in.count; i++)
		ret[first[(by_from ? edges[i].from : edges[i].to) + 1]++] = edges[i];
	return first;
}

/* Gives the fate to what its nodes name, from `first` on, and so on. */
static void spread(struct cut_graph *graph, enum node_fate fate, uint32_t first)
{
	CLEANUP(positions_clear) struct positions queue = { 0 };

	for (uint32_t i = 0; i < graph->count; i++)
		if (graph->nodes[i].fate == fate)
			vec_push(&queue, i);
	while (queue.count) {
		const uint32_t node = queue.items[--queue.count];

		cut_graph_each(edge, graph, out, node)
		{
			if (edge->to >= first && graph->nodes[edge->to].fate == NODE_MAY_GO) {
				graph->nodes[edge->to].fate = (uint8_t)fate;
				vec_push(&queue, edge->to);
			}
		}
	}
}

struct cut_graph cut_graph_of(const struct coverage *coverage, const uint8_t *roles)
{
	struct cut_graph graph = { coverage, roles, (uint32_t)coverage->verdicts.count };

	graph.count = graph.verdicts + (uint32_t)coverage->survey->references.holders.count;
	graph.nodes = xcalloc(graph.count + 1, sizeof(*graph.nodes));
	list_nodes(&graph);
	list_edges(&graph);
	vec_reserve(&graph.in, 1);
	vec_reserve(&graph.out, graph.in.count);
	graph.first_out = sort_edges(&graph, graph.in.items, true, graph.out.items);
	graph.first_in = sort_edges(&graph, graph.out.items, false, graph.in.items);
	/* A variable that nothing seems to name is more likely reached in a way that we missed. */
	for (uint32_t i = graph.verdicts; i < graph.count; i++)
		if (graph.first_in[i] == graph.first_in[i + 1])
			graph.nodes[i].fate = NODE_STAYS;
	spread(&graph, NODE_STAYS, graph.verdicts);
	spread(&graph, NODE_SHIELDED, 0);
	return graph;
}

void cut_graph_clear(struct cut_graph *graph)
{
	free(graph->nodes);
	free(graph->first_in);
	free(graph->first_out);
	vec_clear(&graph->in);
	vec_clear(&graph->out);
}

struct cut_site cut_graph_site(const struct cut_graph *graph, const struct cut_edge *edge)
{
	const struct cut_node *from = &graph->nodes[edge->from], *to = &graph->nodes[edge->to];
	const struct holder *holder = holder_of(graph, edge->from);

	if (holder && holder->kind == HOLDER_EXPORTS)
		return cut_graph_export(graph, edge->to);
	/* A vtable has no source. It is the method's being virtual that puts it there. */
	if (holder && holder->kind == HOLDER_VTABLE)
		return (struct cut_site){ from->name, to->name, to->file, to->line, CUT_VTABLE };
	if (edge->reference && edge->reference->file)
		return (struct cut_site){ from->name, to->name, edge->reference->file, edge->reference->line,
					  CUT_CALL };
	return (struct cut_site){ from->name, to->name, from->file, from->line,
				  holder && holder->kind == HOLDER_TABLE ? CUT_TABLE : CUT_CALL };
}

struct cut_site cut_graph_export(const struct cut_graph *graph, uint32_t node)
{
	const struct cut_node *exported = &graph->nodes[node];

	return (struct cut_site){ exported->name, exported->name, exported->file, exported->line, CUT_EXPORT };
}
