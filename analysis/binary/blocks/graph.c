#include "analysis/binary/blocks/graph.h"

void block_graph_clear(struct block_graph *graph)
{
	program_clear(&graph->program);
	vec_clear(&graph->nodes);
	vec_clear(&graph->links);
	free(graph->out.first);
	free(graph->out.links);
	free(graph->in.first);
	free(graph->in.links);
	free(graph->in_doubt);
	free(graph->callees);
}

static struct link_index index_links(const struct block_graph *graph, bool by_target)
{
	const struct link_index index = { xcalloc(graph->nodes.count + 2, sizeof(uint32_t)),
					  xcalloc(graph->links.count + 1, sizeof(uint32_t)) };

	vec_each(link, &graph->links)
		index.first[(by_target ? link->to : link->from) + 2]++;
	for (size_t i = 2; i < graph->nodes.count + 2; i++)
		index.first[i] += index.first[i - 1];
	vec_each(link, &graph->links)
		index.links[index.first[(by_target ? link->to : link->from) + 1]++] =
			(uint32_t)(link - graph->links.items);
	return index;
}

void block_graph_index(struct block_graph *graph)
{
	graph->out = index_links(graph, false);
	graph->in = index_links(graph, true);
}
