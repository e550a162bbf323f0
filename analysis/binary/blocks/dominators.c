/*
 * Lengauer and Tarjan's algorithm with path compression. Nodes go by the order in which a depth-first search finds
 * them, from 1 on. 0 is a root above all nodes that may be entered along no link.
 */
#include "analysis/binary/blocks/graph.h"

#define UNLINKED UINT32_MAX

struct vertex {
	uint32_t node, parent, next_link;
	uint32_t semi, dominator;
	uint32_t ancestor, best; /* in the forest of those that are done */
	uint32_t bucket, next;	 /* a list of those whose semidominator it is */
};

struct search {
	const struct block_graph *graph;
	VEC(struct vertex) vertices;
	uint32_t *numbers; /* by node; 0 until it is found */
	struct positions path;
};

static uint32_t add_vertex(struct search *search, uint32_t node, uint32_t parent)
{
	const uint32_t number = search->numbers[node] = (uint32_t)search->vertices.count;

	vec_push(&search->vertices, { node, parent, search->graph->out.first[node], .semi = number,
				      .ancestor = UNLINKED, .best = number });
	return number;
}

static void number_from(struct search *search, uint32_t root)
{
	const struct block_graph *graph = search->graph;

	for (uint32_t at = add_vertex(search, root, 0); at;) {
		struct vertex *vertex = &search->vertices.items[at];

		if (vertex->next_link == graph->out.first[vertex->node + 1]) {
			at = vertex->parent;
			continue;
		}

		const struct link *link = &graph->links.items[graph->out.links[vertex->next_link++]];
		if (!search->numbers[link->to] && !(graph->nodes.items[link->to].notes & NODE_ROOT))
			at = add_vertex(search, link->to, at);
	}
}

/* The vertex with the least semidominator on the way up the forest. */
static uint32_t evaluate(struct search *search, uint32_t start)
{
	struct vertex *all = search->vertices.items;

	for (uint32_t at = start; all[at].ancestor != UNLINKED && all[all[at].ancestor].ancestor != UNLINKED;
	     at = all[at].ancestor)
		vec_push(&search->path, at);
	while (search->path.count) {
		struct vertex *vertex = &all[search->path.items[--search->path.count]];
		const struct vertex *above = &all[vertex->ancestor];

		if (all[above->best].semi < all[vertex->best].semi)
			vertex->best = above->best;
		vertex->ancestor = above->ancestor;
	}
	return all[start].best;
}

static void settle(struct search *search, uint32_t number)
{
	struct vertex *all = search->vertices.items, *vertex = &all[number];

	vertex->semi = vertex->parent;
	block_graph_each(link, search->graph, in, vertex->node)
		if (vertex->semi) {
			const uint32_t best = evaluate(search, search->numbers[link->from]);

			vertex->semi = MIN(vertex->semi, all[best].semi);
		}
	vertex->next = all[vertex->semi].bucket;
	all[vertex->semi].bucket = number;
	vertex->ancestor = vertex->parent;
	for (uint32_t at = all[vertex->parent].bucket; at; at = all[at].next) {
		const uint32_t best = evaluate(search, at);

		all[at].dominator = all[best].semi < all[at].semi ? best : vertex->parent;
	}
	all[vertex->parent].bucket = 0;
}

uint32_t *block_graph_dominators(const struct block_graph *graph)
{
	struct search search = { graph, .numbers = xcalloc(graph->nodes.count + 1, sizeof(uint32_t)) };
	uint32_t *dominators = xcalloc(graph->nodes.count + 1, sizeof(*dominators));

	vec_reserve(&search.vertices, graph->nodes.count + 1);
	vec_push(&search.vertices, { .node = BLOCK_NONE, .ancestor = UNLINKED });
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		dominators[i] = BLOCK_NONE;
		if (graph->nodes.items[i].notes & NODE_ROOT)
			number_from(&search, i);
	}
	for (size_t i = search.vertices.count - 1; i > 0; i--)
		settle(&search, (uint32_t)i);

	struct vertex *all = search.vertices.items;
	for (size_t i = 1; i < search.vertices.count; i++) {
		if (all[i].dominator != all[i].semi)
			all[i].dominator = all[all[i].dominator].dominator;
		dominators[all[i].node] = all[all[i].dominator].node;
	}
	vec_clear(&search.vertices);
	positions_clear(&search.path);
	free(search.numbers);
	return dominators;
}
