/* Takes a function's blocks from the map or from recovery, and joins them with edges. */
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/code/recovery.h"

/* A block of the map, with a key to sort it by. */
struct keyed_block {
	uint64_t key;
	const struct mapped_block *mapped;
	uint32_t position; /* in the graph, or BLOCK_OUTSIDE */
};

DEFINE_VEC(keyed_blocks, struct keyed_block)

struct builder {
	const struct block_map *map;
	struct flow_graph *graph;
	struct transfers tables;
	size_t next_transfer;
	struct keyed_blocks by_address, by_id; /* of all parts of the function; empty without a map */
};

static void builder_clear(struct builder *builder)
{
	transfers_clear(&builder->tables);
	keyed_blocks_clear(&builder->by_address);
	keyed_blocks_clear(&builder->by_id);
}

/* Of blocks at one address the empty ones come first. */
static int compare_keyed(const void *left, const void *right)
{
	const struct keyed_block *a = left, *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE(a->mapped->size, b->mapped->size) ?: COMPARE(a->mapped, b->mapped);
}

/* The position of the instruction at `vaddr`, or of their end. False if that is inside one, or further on. */
static bool find_boundary(const struct flow_graph *graph, uint64_t vaddr, uint32_t *ret)
{
	const struct instruction *instruction = flow_graph_find_instruction(graph, vaddr);

	*ret = (uint32_t)(instruction ? (size_t)(instruction - graph->instructions.items) : graph->instructions.count);
	return instruction || vaddr == graph->function->vaddr + graph->function->size;
}

/* False if the map's blocks overlap, cut an instruction or leave out more than padding. */
static bool take_mapped_blocks(struct builder *builder, const struct mapped_function *function)
{
	struct flow_graph *graph = builder->graph;
	const uint64_t end_vaddr = graph->function->vaddr + graph->function->size;
	const bool next_is_part = block_map_find(builder->map, end_vaddr) == function;
	uint32_t first, end = 0;

	for (uint32_t i = 0; i < function->block_count; i++) {
		const struct mapped_block *mapped = &builder->map->blocks.items[function->first_block + i];

		vec_push(&builder->by_address, { mapped->vaddr, mapped, BLOCK_OUTSIDE });
	}
	vec_sort(&builder->by_address, compare_keyed);
	vec_each(keyed, &builder->by_address) {
		const struct mapped_block *mapped = keyed->mapped;
		const uint32_t previous_end = end;

		if (!function_holds(graph->function, mapped->vaddr) &&
		    (mapped->size || mapped->vaddr != end_vaddr || next_is_part))
			continue;
		if (!find_boundary(graph, mapped->vaddr, &first) || first < previous_end ||
		    !find_boundary(graph, mapped->vaddr + mapped->size, &end) || end < first)
			return false;
		for (uint32_t i = previous_end; i < first; i++)
			if (instruction_jumps(&graph->instructions.items[i]))
				return false;

		const struct block block = {
			.id = mapped->id,
			.vaddr = mapped->vaddr,
			.size = mapped->size,
			.first_instruction = first,
			.instruction_count = end - first,
			.landing_pad = mapped->flags & MAPPED_LANDING_PAD,
			.frequency = mapped->frequency,
		};
		keyed->position = (uint32_t)graph->blocks.count;
		vec_push(&graph->blocks, block);
	}
	vec_each(keyed, &builder->by_address)
		vec_push(&builder->by_id, { keyed->mapped->id, keyed->mapped, keyed->position });
	vec_sort(&builder->by_id, compare_keyed);
	return graph->blocks.count;
}

static struct edge edge_to_block(const struct flow_graph *graph, size_t position)
{
	const struct block *block = &graph->blocks.items[position];

	return (struct edge){ .to = (uint32_t)position, .to_id = block->id, .vaddr = block->vaddr };
}

static struct edge edge_to_address(const struct builder *builder, uint64_t vaddr)
{
	const struct keyed_block *keyed = sorted_find(&builder->by_address, key, vaddr);
	const struct block *block = flow_graph_find_block(builder->graph, vaddr);

	if (block)
		return edge_to_block(builder->graph, (size_t)(block - builder->graph->blocks.items));
	if (keyed)
		return (struct edge){ .to = keyed->position, .to_id = keyed->mapped->id, .vaddr = vaddr };
	return (struct edge){ .to = BLOCK_OUTSIDE, .to_id = UINT32_MAX, .vaddr = vaddr };
}

static bool falls_through(const struct builder *builder, const struct block *block)
{
	const struct flow_graph *graph = builder->graph;
	const struct keyed_block *keyed = sorted_find(&builder->by_id, key, block->id);

	/* What follows a call at the very end, or one before a landing pad, shows that it does not return. */
	if (block == vec_last(&graph->blocks))
		return false;

	const struct block *next = flow_graph_find_block(graph, block[1].vaddr);
	if (next && next->landing_pad)
		return false;
	if (keyed && !(keyed->mapped->flags & MAPPED_FALLS_THROUGH))
		return false;
	return !block->size ||
	       instruction_continues(
		       &graph->instructions.items[block->first_instruction + block->instruction_count - 1]);
}

static void add_believed_edges(struct builder *builder, const struct block *block)
{
	const struct keyed_block *from = sorted_find(&builder->by_id, key, block->id);

	for (uint32_t i = 0; from && i < from->mapped->successor_count; i++) {
		const struct mapped_successor *successor =
			&builder->map->successors.items[from->mapped->first_successor + i];
		const struct keyed_block *to = sorted_find(&builder->by_id, key, successor->id);

		if (to)
			vec_push(&builder->graph->edges, { .to = to->position,
							   .to_id = successor->id,
							   .vaddr = to->mapped->vaddr,
							   .has_belief = true,
							   .belief = successor->probability });
	}
}

static void add_decoded_edges(struct builder *builder, const struct block *block)
{
	struct flow_graph *graph = builder->graph;
	const uint32_t end = block->first_instruction + block->instruction_count;

	/* A block of the map may end in several jumps, and inline assembly may jump within it. */
	for (uint32_t i = block->first_instruction; i < end; i++) {
		const struct instruction *instruction = &graph->instructions.items[i];
		const uint64_t into = instruction->target - block->vaddr;

		if (instruction_jumps(instruction) && (!into || into >= block->size || !graph->mapped))
			vec_push(&graph->edges, edge_to_address(builder, instruction->target));
	}
	for (; builder->next_transfer < builder->tables.count; builder->next_transfer++) {
		const struct transfer *transfer = &builder->tables.items[builder->next_transfer];

		if (transfer->from >= end)
			break;
		if (transfer->from >= block->first_instruction)
			vec_push(&graph->edges, edge_to_address(builder, transfer->to));
	}
	if (falls_through(builder, block)) {
		vec_push(&graph->edges, edge_to_block(graph, (size_t)(block - graph->blocks.items) + 1));
		vec_last(&graph->edges)->falls_through = true;
	}
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return COMPARE(a->vaddr, b->vaddr) ?: COMPARE(b->has_belief, a->has_belief) ?: COMPARE(a->to_id, b->to_id);
}

/* Sorts the block's edges and merges those to one place. If blocks share an address, the map's id tells them apart. */
static void merge_edges(struct flow_graph *graph, struct block *block)
{
	const size_t count = graph->edges.count - block->first_edge;

	if (!count)
		return;

	struct edge *edges = &graph->edges.items[block->first_edge], *kept = edges;

	qsort(edges, count, sizeof(*edges), compare_edges);
	for (const struct edge *edge = edges + 1; edge < edges + count; edge++) {
		if (edge->vaddr != kept->vaddr ||
		    (edge->to_id != kept->to_id && edge->has_belief == kept->has_belief)) {
			*++kept = *edge;
			continue;
		}
		kept->falls_through |= edge->falls_through;
		kept->belief = (uint32_t)MIN((uint64_t)kept->belief + edge->belief, PROBABILITY_ONE);
	}
	block->edge_count = (uint32_t)(kept - edges) + 1;
	graph->edges.count = block->first_edge + block->edge_count;
}

int flow_graph_build(struct program *program, const struct function *function, struct flow_graph *ret,
		     struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };
	CLEANUP(builder_clear) struct builder builder = { .map = &program->map, .graph = &graph };
	const int r = flow_graph_decode(program, &graph, err);

	if (r < 0)
		return r;
	if (!program->map_is_stale && !program->ignore_map)
		graph.mapped = block_map_find(&program->map, function->vaddr);
	if (graph.mapped && !take_mapped_blocks(&builder, graph.mapped)) {
		graph.mapped = NULL;
		graph.blocks.count = builder.by_address.count = builder.by_id.count = 0;
	}

	const bool has_successors = graph.mapped && graph.mapped->has_probabilities;
	if (!has_successors)
		builder.tables = jump_tables_read(program, &graph);
	if (!graph.mapped)
		flow_graph_recover_blocks(program, &graph, &builder.tables);
	vec_each(block, &graph.blocks) {
		block->first_edge = (uint32_t)graph.edges.count;
		if (has_successors)
			add_believed_edges(&builder, block);
		add_decoded_edges(&builder, block);
		merge_edges(&graph, block);
	}
	*ret = graph;
	graph = (struct flow_graph){ 0 };
	return 0;
}
