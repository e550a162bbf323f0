#include "analysis/binary/code/flow_graph.h"

void flow_graph_clear(struct flow_graph *graph)
{
	bytes_clear(&graph->code);
	vec_clear(&graph->instructions);
	vec_clear(&graph->blocks);
	vec_clear(&graph->edges);
}

struct block *flow_graph_find_block(const struct flow_graph *graph, uint64_t vaddr)
{
	const size_t after = vec_upper_bound(&graph->blocks, vaddr, vaddr);
	struct block *block = after ? &graph->blocks.items[after - 1] : NULL;

	return block && vaddr - block->vaddr < block->size ? block : NULL;
}

const struct instruction *flow_graph_find_instruction(const struct flow_graph *graph, uint64_t vaddr)
{
	const size_t after = vec_upper_bound(&graph->instructions, vaddr, vaddr);

	return after && graph->instructions.items[after - 1].vaddr == vaddr ? &graph->instructions.items[after - 1]
									    : NULL;
}
