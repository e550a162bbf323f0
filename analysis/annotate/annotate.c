#include "analysis/annotate/annotate.h"

void annotation_clear(struct annotation *annotation)
{
	function_parts_clear(&annotation->parts);
	free(annotation->first_numbers);
}

const char *annotate_beliefs(const struct program *program)
{
	bool believes = false, counted = false, trained = false;

	vec_each(function, &program->map.functions) {
		believes |= function->has_probabilities || function->has_frequencies;
		counted |= function->has_entry_count;
		trained |= function->has_entry_count && function->entry_count;
	}
	if (!believes || program->map_is_stale)
		return "none";
	if (!counted)
		return "unknown";
	return trained ? "profile" : "static";
}

uint64_t annotate_outflow(const struct flow_graph *graph, const struct block *block)
{
	uint64_t outflow = 0;

	for (uint32_t i = 0; i < block->edge_count; i++)
		outflow = count_add(outflow, graph->edges.items[block->first_edge + i].count);
	return outflow;
}

struct edge_bounds annotate_bounds(const struct annotated_binary *binary, const struct flow_graph *graph)
{
	if (!graph->estimated)
		return (struct edge_bounds){ 0 };
	return edge_bounds_find(binary->program, graph, &binary->profile->kinds[COUNT_IP], binary->event);
}

int annotation_build(struct annotation *annotation, const struct function *function, struct error *err)
{
	const struct annotated_binary *binary = annotation->binary;

	if (function_parts_build(binary->program, function, binary->profile, &annotation->parts, err) < 0)
		return err->code;

	const struct flow_graph *first = annotation->parts.items;
	uint32_t next = 0;

	vec_each(graph, &annotation->parts) {
		/* Samples in the padding between blocks are the function's too. */
		struct counts samples = counts_in_function(&binary->profile->kinds[COUNT_IP], graph->function);

		annotation->samples = count_add(annotation->samples, counts_total(&samples));
		annotation->weight += counts_weight(&samples);
		vec_each(block, &graph->blocks) {
			annotation->instructions_run += instructions_run(block);
			if (has_map_ids(annotation, graph))
				next = MAX(next, block->id + 1);
		}
	}
	annotation->first_numbers = xcalloc(annotation->parts.count, sizeof(*annotation->first_numbers));
	vec_each(graph, &annotation->parts) {
		annotation->first_numbers[graph - first] = next;
		if (!has_map_ids(annotation, graph))
			next += (uint32_t)graph->blocks.count;
	}
	if (first->blocks.count) {
		/* An entry block is short and seldom sampled, so ratios to an estimate of it would be noise. */
		annotation->entries = first->estimated ? 0 : first->blocks.items[0].count;
		annotation->entry_frequency = first->blocks.items[0].frequency;
	}
	return 0;
}
