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
	return sorted_find_holder(&graph->blocks, vaddr);
}

const struct instruction *flow_graph_find_instruction(const struct flow_graph *graph, uint64_t vaddr)
{
	return sorted_find(&graph->instructions, vaddr, vaddr);
}
