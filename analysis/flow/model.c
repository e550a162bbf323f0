#include "analysis/flow/model.h"

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/code/recovery.h"
#include "analysis/binary/symbol_name.h"

/* Control also comes and goes in ways that no edge shows, as with longjmp. Each use costs as many instructions. */
#define LEAK_EXPOSURE 1000
#define LEAK_FLOW 1e-4
/* Of the ways in and out that cost nothing. */
#define FREE_EXPOSURE 1e-18
/* A way into a function without samples is taken to run as many instructions there. */
#define UNSAMPLED_EXPOSURE 10

static const struct arc leak = { FLOW_TRACE, LEAK_EXPOSURE, LEAK_FLOW };

uint32_t flow_model_find_routine(const struct flow_model *model, uint64_t vaddr)
{
	const size_t above = vec_upper_bound(&model->routines, function->vaddr, vaddr);

	return above && function_holds(model->routines.items[above - 1].function, vaddr) ? (uint32_t)above - 1
											 : NO_ROUTINE;
}

static uint32_t find_callee(const struct flow_model *model, uint64_t target)
{
	const uint32_t found = flow_model_find_routine(model, target);

	return found != NO_ROUTINE && model->routines.items[found].function->vaddr == target ? found : NO_ROUTINE;
}

static bool is_entry(const struct layout *layout, uint64_t vaddr)
{
	const struct function *function = layout_find_function(layout, vaddr);

	return function && (function->vaddr == vaddr || layout_is_stub(layout, function));
}

/* What is being added for one function. Each block has two nodes, with its own arc between them. */
struct adding {
	struct flow_model *model;
	const struct layout *layout;
	struct flow_graph graph;
	uint32_t first_node;
	double guess;
	const struct counts *samples;
};

static uint32_t start_node(const struct adding *adding, size_t block)
{
	return block == BLOCK_OUTSIDE ? NODE_GROUND : adding->first_node + 2 * (uint32_t)block;
}

static struct counts samples_in(const struct adding *adding, size_t position)
{
	const struct block *block = &adding->graph.blocks.items[position];

	return counts_in_function(adding->samples, &(struct function){ block->vaddr, block->size });
}

static uint32_t add_arc(struct adding *adding, uint32_t from, uint32_t to)
{
	return circulation_add(&adding->model->network, from, to,
			       (struct arc){ FLOW_TRACE, FREE_EXPOSURE, adding->guess });
}

static void add_leak(struct adding *adding, uint32_t from, uint32_t to)
{
	circulation_add(&adding->model->network, from, to, leak);
}

/* A branch to a cold part without samples must not be a free way out for whatever the next block lacks. */
static uint32_t add_target_node(struct adding *adding, const struct block *block, const struct edge *edge)
{
	struct circulation *network = &adding->model->network;

	if (edge->to != BLOCK_OUTSIDE || flow_model_find_routine(adding->model, edge->vaddr) != NO_ROUTINE ||
	    (block->edge_count == 1 && is_entry(adding->layout, edge->vaddr)))
		return start_node(adding, edge->to);
	circulation_add(network, network->node_count, NODE_GROUND,
			(struct arc){ FLOW_TRACE, UNSAMPLED_EXPOSURE, adding->guess });
	return network->node_count++;
}

static void add_block(struct adding *adding, size_t position, bool has_way_in)
{
	struct flow_model *model = adding->model;
	const struct flow_graph *graph = &adding->graph;
	const struct block *block = &graph->blocks.items[position];
	const struct instruction *first = &graph->instructions.items[block->first_instruction];
	const struct instruction *last = first + block->instruction_count - 1;
	const uint32_t start = start_node(adding, position), end = start + 1;
	struct flow_block added = { block->vaddr,
				    last->vaddr,
				    add_arc(adding, start, end),
				    .instructions = block->instruction_count,
				    .samples = samples_in(adding, position),
				    .first_edge = (uint32_t)model->edges.count,
				    .first_call = (uint32_t)model->calls.count };

	/* A landing pad, or the target of a table that was not found. */
	added.way_in = (uint32_t)model->network.arcs.count;
	if (!has_way_in && (!first->padding || added.samples.count))
		add_arc(adding, NODE_GROUND, start);
	else
		add_leak(adding, NODE_GROUND, start);
	if (block->edge_count)
		add_leak(adding, end, NODE_GROUND);

	for (const struct instruction *at = first; at <= last; at++)
		if (instruction_is_call(at))
			vec_push(&model->calls,
				 { at->vaddr, at->flow == FLOW_CALL ? at->target : 0, added.arc,
				   at->flow == FLOW_CALL ? find_callee(model, at->target) : NO_ROUTINE, at->size });
	for (uint32_t i = 0; i < block->edge_count; i++) {
		const struct edge *edge = &graph->edges.items[block->first_edge + i];
		const uint32_t arc = add_arc(adding, end, add_target_node(adding, block, edge));

		if (edge->to == BLOCK_OUTSIDE && is_entry(adding->layout, edge->vaddr))
			vec_push(&model->calls, { last->vaddr, edge->vaddr, arc, find_callee(model, edge->vaddr),
						  last->size, .is_jump = true });
		else
			vec_push(&model->edges, { edge->vaddr, arc, !edge->falls_through,
						  edge->to != BLOCK_OUTSIDE && samples_in(adding, edge->to).count });
	}
	if (!block->edge_count) {
		const uint32_t arc = add_arc(adding, end, NODE_GROUND);

		if (last->flow == FLOW_INDIRECT_JUMP)
			vec_push(&model->calls, { last->vaddr, 0, arc, NO_ROUTINE, last->size, .is_jump = true });
	}
	added.edge_count = (uint32_t)model->edges.count - added.first_edge;
	added.call_count = (uint32_t)model->calls.count - added.first_call;
	vec_push(&model->blocks, added);
}

static int add_routine(struct flow_model *model, struct program *program, struct flow_routine *routine,
		       const struct counts *all, struct error *err)
{
	const struct counts samples = counts_in_function(all, routine->function);
	struct adding adding = { model, program->layout, .first_node = model->network.node_count, .samples = &samples };
	struct flow_graph *graph = &adding.graph;

	if (flow_graph_build(program, routine->function, graph, err) < 0)
		return err->code;

	CLEANUP(freep) bool *has_way_in = xcalloc(graph->blocks.count + 1, sizeof(*has_way_in));

	adding.guess = ((double)counts_total(&samples) + 1) / (double)graph->instructions.count;
	model->network.node_count += 2 * (uint32_t)graph->blocks.count;
	routine->entry_arc = add_arc(&adding, NODE_GROUND, graph->blocks.count ? start_node(&adding, 0) : NODE_GROUND);
	routine->first_arc = routine->entry_arc + (graph->blocks.count > 0);
	has_way_in[0] = true;
	vec_each(edge, &graph->edges)
		if (edge->to != BLOCK_OUTSIDE)
			has_way_in[edge->to] = true;
	for (size_t i = 0; i < graph->blocks.count; i++)
		add_block(&adding, i, has_way_in[i]);
	flow_graph_clear(graph);
	return 0;
}

static bool is_named_as_part(const struct layout *layout, const struct function *function)
{
	const char *name = layout_string(layout, function->name);

	return name[symbol_name_stem_length(name)];
}

/* A function that the compiler or BOLT has split is one flow graph all the same. */
static void join_parts(struct flow_model *model, const struct layout *layout)
{
	struct node_pair *ends = model->network.ends.items;

	vec_each(edge, &model->edges) {
		const struct flow_block *block =
			ends[edge->arc].to == NODE_GROUND ? sorted_find(&model->blocks, vaddr, edge->to) : NULL;

		if (!block)
			continue;
		ends[edge->arc].to = ends[block->arc].from;
		edge->leads_to_samples = block->samples.count;
		model->network.arcs.items[block->way_in] = leak;
	}
	vec_each(call, &model->calls)
		if (call->is_jump && call->callee != NO_ROUTINE)
			model->routines.items[call->callee].is_part =
				is_named_as_part(layout, model->routines.items[call->callee].function);
	/* Clang can also give such a name to code that it calls. */
	vec_each(call, &model->calls)
		if (!call->is_jump && call->callee != NO_ROUTINE)
			model->routines.items[call->callee].is_part = false;
	vec_each(call, &model->calls) {
		if (call->callee == NO_ROUTINE || !model->routines.items[call->callee].is_part)
			continue;

		const struct flow_routine *part = &model->routines.items[call->callee];

		ends[call->arc].to = ends[part->first_arc].from;
		ends[part->entry_arc].to = NODE_GROUND;
	}
}

int flow_model_build(struct flow_model *model, struct program *program, const struct counts *samples,
		     const struct counts *call_edges, struct error *err)
{
	const struct profile seen = { .kinds = { [COUNT_IP] = *samples, [COUNT_BRANCH] = *call_edges } };
	CLEANUP(function_list_clear) struct function_list functions = functions_with_counts(program->layout, &seen);
	/* Recovered blocks end at each jump. The compiler's may hold several, or nothing. */
	const bool ignored_map = program->ignore_map;
	int r = 0;

	model->network.node_count = NODE_GROUND + 1;
	vec_each(function, &functions)
		vec_push(&model->routines, { *function });
	program->ignore_map = true;
	for (size_t i = 0; i < model->routines.count && r >= 0; i++)
		r = add_routine(model, program, &model->routines.items[i], samples, err);
	program->ignore_map = ignored_map;
	join_parts(model, program->layout);
	return r;
}

void flow_model_clear(struct flow_model *model)
{
	circulation_clear(&model->network);
	vec_clear(&model->routines);
	vec_clear(&model->blocks);
	vec_clear(&model->calls);
	vec_clear(&model->edges);
	counts_clear(&model->targets);
}
