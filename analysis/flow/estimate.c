#include "analysis/flow/estimate.h"

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/flow/model.h"

static uint64_t address_of(const struct stacks *stacks, uint32_t node, int64_t binary_id, const struct layout *layout)
{
	if (node == STACK_ROOT || stacks->binary_ids.items[stacks->nodes.items[node].binary] != binary_id)
		return ADDRESS_FOREIGN;
	return layout_address_of(layout, stacks->nodes.items[node].offset);
}

struct counts call_edges_of(const struct stacks *stacks, int64_t binary_id, const struct layout *layout)
{
	CLEANUP(freep) struct count *below = xcalloc(stacks->nodes.count + 1, sizeof(*below));
	struct count all = { 0 };
	struct counts edges = { 0 };

	vec_each(count, &stacks->counts) {
		const struct count own = { .count = count->count, .weight = count->weight };

		count_merge(&below[count->node], &own);
		count_merge(&all, &own);
	}
	for (uint32_t node = (uint32_t)stacks->nodes.count; node--;) {
		const uint32_t parent = stacks->nodes.items[node].parent;

		if (parent == STACK_ROOT)
			continue;
		count_merge(&below[parent], &below[node]);

		const uint64_t from = address_of(stacks, parent, binary_id, layout);
		const uint64_t to = address_of(stacks, node, binary_id, layout);

		if (below[node].weight > 0 && (from != ADDRESS_FOREIGN || to != ADDRESS_FOREIGN))
			vec_push(&edges, { from, to, below[node].count,
					   .weight = below[node].weight / count_mean_period(&all) });
	}
	counts_normalize(&edges);
	return edges;
}

int flow_estimate(struct program *program, const struct counts *samples, const struct counts *call_edges,
		  struct profile *ret, struct error *err)
{
	CLEANUP(flow_model_clear) struct flow_model model = { 0 };

	*ret = (struct profile){ 0 };
	if (flow_model_build(&model, program, samples, call_edges, err) < 0)
		return err->code;
	flow_model_add_stacks(&model, program->layout, call_edges);
	flow_model_fit(&model);
	flow_model_write(&model, ret);
	return 0;
}

int flow_spread(struct program *program, const struct profile *profile, struct profile *ret, struct error *err)
{
	CLEANUP(function_list_clear) struct function_list functions = functions_with_counts(program->layout, profile);

	vec_each(function, &functions) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

		if (flow_graph_build(program, *function, &graph, err) < 0)
			return err->code;
		flow_graph_count(&graph, profile);
		vec_each(block, &graph.blocks) {
			if (!block->samples || !block->instruction_count)
				continue;

			const uint64_t runs =
				(count_multiply(block->samples, FLOW_SCALE) - 1) / block->instruction_count + 1;
			const size_t last = block->first_instruction + block->instruction_count - 1;

			vec_push(&ret->kinds[COUNT_RANGE],
				 { block->vaddr, graph.instructions.items[last].vaddr, runs });
			if (block->vaddr == (*function)->vaddr)
				vec_push(&ret->kinds[COUNT_BRANCH], { ADDRESS_FOREIGN, block->vaddr, runs });
		}
	}
	return 0;
}
