#include "analysis/annotate/drift.h"

#include <math.h>

#include "analysis/binary/code/flow_graph_build.h"

/* A smaller bound says nothing that a rounded probability would not. */
#define LEAST_SHOWN_DRIFT 0.01

static int compare_branches(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;
	const int order = COMPARE(a->within_noise, b->within_noise) ?: COMPARE(b->drift, a->drift);

	return order ?: COMPARE(b->observations, a->observations) ?: COMPARE(a->vaddr, b->vaddr);
}

/* The block's last conditional or indirect jump, or NULL. A call's edge to a landing pad is not a branch. */
static const struct instruction *find_choice(const struct flow_graph *graph, const struct block *block)
{
	for (uint32_t i = block->instruction_count; i--;) {
		const struct instruction *instruction = &graph->instructions.items[block->first_instruction + i];

		if (instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_INDIRECT_JUMP)
			return instruction;
	}
	return NULL;
}

/* The samples in the block and in its successors. */
static uint64_t samples_around(const struct flow_graph *graph, const struct block *block)
{
	uint64_t samples = block->samples;

	for (uint32_t i = 0; i < block->edge_count; i++) {
		const struct edge *edge = &graph->edges.items[block->first_edge + i];

		if (edge->to != BLOCK_OUTSIDE && &graph->blocks.items[edge->to] != block)
			samples = count_add(samples, graph->blocks.items[edge->to].samples);
	}
	return samples;
}

/*
 * The share of runs that would have to go another way for the compiler to be right; negative if it has no belief.
 * From IP samples it is the least that they allow.
 */
static double measure_drift(const struct flow_graph *graph, const struct edge_bounds *bounds, const struct block *block)
{
	const double outflow = (double)annotate_outflow(graph, block);
	double missing = 0;
	bool believed = false;

	for (size_t i = block->first_edge; i < block->first_edge + block->edge_count; i++) {
		const struct edge *edge = &graph->edges.items[i];
		double most = graph->estimated ? bounds->items[i].max : (double)edge->count / outflow;

		believed |= edge->has_belief;
		if (edge->has_belief)
			missing += MAX((double)edge->belief / PROBABILITY_ONE - most, 0);
	}
	return believed ? missing : -1;
}

/* Three standard deviations of the drift that so few runs would show if the compiler were right. */
static double drift_by_chance(const struct flow_graph *graph, const struct block *block, uint64_t runs)
{
	double deviations = 0;

	for (uint32_t i = 0; i < block->edge_count; i++) {
		const struct edge *edge = &graph->edges.items[block->first_edge + i];
		double belief = edge->has_belief ? MIN((double)edge->belief / PROBABILITY_ONE, 1) : 0;

		deviations += sqrt(belief * (1 - belief) / (double)runs);
	}
	return 3 * deviations / 2;
}

static void collect_branches(const struct annotated_binary *binary, const struct flow_graph *graph,
			     struct branches *branches)
{
	CLEANUP(edge_bounds_clear) struct edge_bounds bounds = annotate_bounds(binary, graph);

	vec_each(block, &graph->blocks) {
		const struct instruction *choice = find_choice(graph, block);
		uint64_t observations =
			graph->estimated ? samples_around(graph, block) : annotate_outflow(graph, block);

		if (!choice || block->edge_count < 2 || !observations)
			continue;

		double drift = measure_drift(graph, &bounds, block);
		const bool within_noise = !graph->estimated && drift <= drift_by_chance(graph, block, observations);

		if (drift >= 0)
			vec_push(branches, { .function = graph->function,
					     .vaddr = choice->vaddr,
					     .position = (uint32_t)(block - graph->blocks.items),
					     .observations = observations,
					     .drift = drift,
					     .within_noise = within_noise });
	}
}

static int collect_function(const struct annotated_binary *binary, const struct function *function,
			    struct branches *branches, struct error *err)
{
	CLEANUP(function_parts_clear) struct function_parts parts = { 0 };

	if (function_parts_build(binary->program, function, binary->profile, &parts, err) < 0)
		return err->code;
	vec_each(graph, &parts)
		collect_branches(binary, graph, branches);
	return 0;
}

static int collect_all(const struct annotated_binary *binary, struct branches *branches, struct error *err)
{
	CLEANUP(function_list_clear)
	struct function_list functions = functions_with_counts(binary->program->layout, binary->profile);

	vec_each(function, &functions) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

		if (!block_map_find(&binary->program->map, (*function)->vaddr))
			continue;
		if (flow_graph_build(binary->program, *function, &graph, err) < 0)
			return err->code;
		flow_graph_count(&graph, binary->profile);
		collect_branches(binary, &graph, branches);
	}
	return 0;
}

int drift_rank(const struct annotated_binary *binary, const struct drift_request *request, struct branches *branches,
	       struct drift *drift, struct error *err)
{
	uint64_t busiest = 0;
	size_t ranked = 0;

	if ((request->function ? collect_function(binary, request->function, branches, err)
			       : collect_all(binary, branches, err)) < 0)
		return err->code;
	vec_each(branch, branches)
		busiest = MAX(busiest, branch->observations);
	drift->estimated = profile_best_kind(binary->profile) == COUNT_IP;
	drift->min_count = MAX(request->min_count, busiest / DRIFT_HOT_RATIO);
	vec_each(branch, branches) {
		if (branch->observations < drift->min_count)
			drift->too_rare++;
		else if (drift->estimated && branch->drift < LEAST_SHOWN_DRIFT)
			drift->undecided++;
		else
			branches->items[ranked++] = *branch;
	}
	branches->count = ranked;
	vec_sort(branches, compare_branches);
	return 0;
}
