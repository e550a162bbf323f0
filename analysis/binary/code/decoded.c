#include "analysis/binary/code/decoded.h"

#include "analysis/binary/code/recovery.h"

void decoded_code_clear(struct decoded_code *code)
{
	map_each(slot, &code->graphs) {
		flow_graph_clear(slot->value);
		free(slot->value);
	}
	map_clear(&code->graphs);
}

const struct flow_graph *decoded_function_at(struct decoded_code *code, uint64_t vaddr)
{
	const struct function *function = layout_find_function(code->program->layout, vaddr);
	struct flow_graph *graph = function ? map_get(&code->graphs, function->vaddr) : NULL;

	if (graph || !function || layout_is_stub(code->program->layout, function))
		return graph;
	graph = xcalloc(1, sizeof(*graph));
	graph->function = function;
	map_put(&code->graphs, function->vaddr, graph);
	(void)flow_graph_decode(code->program, graph, NULL);
	bytes_clear(&graph->code);
	return graph;
}

const struct instruction *decoded_instruction_at(struct decoded_code *code, uint64_t vaddr)
{
	const struct flow_graph *graph = decoded_function_at(code, vaddr);

	return graph ? sorted_find_holder(&graph->instructions, vaddr) : NULL;
}
