/* Decides which functions have proven blocks, and writes the table. */
#include "analysis/binary/blocks/read.h"

#include "analysis/binary/blocks/graph.h"
#include "analysis/binary/blocks/source.h"
#include "common/base/map.h"

#define RSEQ_ENTRY_BYTES 32

static bool starts_function(const struct block_graph *graph, const struct node *node)
{
	return node->vaddr == graph->survey->functions.items[node->function].vaddr;
}

static bool is_cold(const struct block_graph *graph, uint32_t function)
{
	return graph->survey->functions.items[function].obstacle == OBSTACLE_COLD_PART;
}

/* With a side entry and no harmless probe, it begins within an instruction of the function before. */
static bool has_known_start(const struct surveyed_function *function)
{
	return function->takes_probe || function->obstacle == OBSTACLE_INSTRUCTION ||
	       function->obstacle == OBSTACLE_UNPROVEN_START;
}

/* Marks what decoding leads to. A function with any other code may hold data, or has a way in that is not known. */
static void reach(struct block_graph *graph)
{
	CLEANUP(positions_clear) struct positions queue = { 0 };
	struct node *nodes = graph->nodes.items;

	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		const struct surveyed_function *function = &graph->survey->functions.items[nodes[i].function];

		if (starts_function(graph, &nodes[i])) {
			const bool follows_parent = is_cold(graph, nodes[i].function) &&
						    graph->in.first[i] < graph->in.first[i + 1] &&
						    !(function->flags & SURVEYED_ADDRESS_TAKEN);

			nodes[i].notes |=
				(has_known_start(function) ? NODE_REACHED : 0) | (follows_parent ? 0 : NODE_ROOT);
		}
		if (nodes[i].notes & NODE_REACHED)
			vec_push(&queue, i);
	}
	while (queue.count) {
		const uint32_t node = queue.items[--queue.count];

		block_graph_each(link, graph, out, node)
			if (link->kind != LINK_GUESS && link->kind != LINK_CALL &&
			    !(nodes[link->to].notes & NODE_REACHED)) {
				nodes[link->to].notes |= NODE_REACHED;
				vec_push(&queue, link->to);
			}
	}
	vec_each(node, &graph->nodes)
		graph->in_doubt[node->function] |= !(node->notes & NODE_REACHED);
}

/* What is not known of one part of a function may lead into the others. */
static void spread_doubt(struct block_graph *graph)
{
	const struct surveyed_function *functions = graph->survey->functions.items;
	const size_t count = graph->survey->functions.count;
	CLEANUP(freep) bool *own = xcalloc(count + 1, sizeof(*own)), *family = xcalloc(count + 1, sizeof(*family));

	for (size_t i = 0; i < count; i++)
		family[functions[i].leader] |= own[i] = graph->in_doubt[i];
	vec_each(link, &graph->links) {
		const struct node *target = &graph->nodes.items[link->to];
		const uint32_t from = graph->nodes.items[link->from].function, to = target->function;

		if ((own[from] || own[to]) && (is_cold(graph, to) || !starts_function(graph, target)))
			graph->in_doubt[from] = graph->in_doubt[to] = true;
	}
	for (uint32_t i = 0; i < count; i++)
		graph->in_doubt[i] |= is_cold(graph, i) && family[functions[i].leader];
}

static void exclude_range(struct block_graph *graph, uint64_t start, uint64_t end)
{
	const struct survey *survey = graph->survey;
	const size_t after = vec_upper_bound(&survey->functions, vaddr, start);

	for (size_t i = after - (survey_find(survey, start) != SURVEY_NONE);
	     start < end && i < survey->functions.count && survey->functions.items[i].vaddr < end; i++)
		graph->in_doubt[i] = true;
}

/* The kernel steps a probed instruction outside the bounds of a restartable sequence, which would lose its guard. */
static void exclude_restartable(struct block_graph *graph)
{
	CLEANUP(bytes_clear) struct bytes table = { 0 };
	const GElf_Shdr section = elf_file_read_section(graph->program.file, "__rseq_cs", &table);

	for (size_t at = 0; at + RSEQ_ENTRY_BYTES <= table.count; at += RSEQ_ENTRY_BYTES) {
		struct cursor c = cursor_over(table.items + at + 8, RSEQ_ENTRY_BYTES - 8);
		const uint64_t start = program_relocate(&graph->program, section.sh_addr + at + 8, cursor_u64(&c));

		exclude_range(graph, start, start + cursor_u64(&c));
	}
}

static uint8_t flags_of(const struct block_graph *graph, const struct node *node)
{
	const struct surveyed_function *function = &graph->survey->functions.items[node->function];
	const bool has_probe = starts_function(graph, node) && !function->obstacle;

	return (has_probe || node->notes & NODE_HAS_POINT ? BLOCK_PROBEABLE : 0) |
	       (node->notes & (NODE_FAILS | NODE_HANDLES) ? BLOCK_ENDS_IN_ERROR : 0);
}

static struct surveyed_block whole_function(const struct survey *survey, uint32_t position)
{
	const struct surveyed_function *function = &survey->functions.items[position];

	return (struct surveyed_block){ function->vaddr, function->size, position, BLOCK_NONE,
					.flags = BLOCK_UNPROVEN };
}

/* Returns the position of each node's block, or BLOCK_NONE. Dominators still go by node. */
static uint32_t *list_blocks(const struct block_graph *graph, const uint32_t *dominators)
{
	struct block_table *table = &graph->survey->blocks;
	uint32_t *positions = xcalloc(graph->nodes.count + 1, sizeof(*positions));

	for (uint32_t function = 0, i = 0; function < graph->survey->functions.count; function++) {
		const bool in_doubt = graph->in_doubt[function];

		if (in_doubt)
			vec_push(&table->blocks, whole_function(graph->survey, function));
		for (; i < graph->nodes.count && graph->nodes.items[i].function == function; i++) {
			const struct node *node = &graph->nodes.items[i];

			positions[i] = in_doubt ? BLOCK_NONE : (uint32_t)table->blocks.count;
			if (!in_doubt)
				vec_push(&table->blocks,
					 { node->vaddr, node->size, function, dominators[i],
					   .flags = flags_of(graph, node), .probe_distance = node->probe_distance });
		}
	}
	return positions;
}

static void renumber_dominators(struct block_table *table, const uint32_t *positions)
{
	vec_each(block, &table->blocks)
		if (block->dominator != BLOCK_NONE)
			block->dominator = positions[block->dominator];
}

/* Whoever enters such a block hits the probe of a successor at once, and nobody else does. */
static bool may_prune(const struct block_graph *graph, const uint32_t *positions, uint32_t at)
{
	const struct node *nodes = graph->nodes.items;

	if ((nodes[at].notes & (NODE_IS_QUIET | NODE_EXITS)) != NODE_IS_QUIET || starts_function(graph, &nodes[at]))
		return false;
	block_graph_each(link, graph, out, at)
		if (nodes[link->to].function != nodes[at].function || nodes[link->to].notes & NODE_ROOT ||
		    graph->in.first[link->to + 1] - graph->in.first[link->to] != 1 ||
		    !(graph->survey->blocks.blocks.items[positions[link->to]].flags & BLOCK_PROBEABLE))
			return false;
	return true;
}

/* All that a pruned block dominates keep their probes, since the verdict on it rests on them. */
static void prune(const struct block_graph *graph, const uint32_t *positions)
{
	struct block_table *table = &graph->survey->blocks;
	CLEANUP(freep) bool *is_kept = xcalloc(table->blocks.count + 1, sizeof(*is_kept));

	vec_each(block, &table->blocks)
		if (block->dominator != BLOCK_NONE &&
		    (!(block->flags & BLOCK_PROBEABLE) ||
		     block->function != table->blocks.items[block->dominator].function))
			is_kept[block->dominator] = true;
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		if (positions[i] == BLOCK_NONE || is_kept[positions[i]] || !may_prune(graph, positions, i))
			continue;

		struct surveyed_block *block = &table->blocks.items[positions[i]];
		if (block->dominator != BLOCK_NONE && table->blocks.items[block->dominator].flags & BLOCK_PRUNED)
			continue;
		block->flags ^= BLOCK_PROBEABLE | BLOCK_PRUNED;
		if (block->dominator != BLOCK_NONE)
			is_kept[block->dominator] = true;
	}
}

/* The instructions do not tell where tables and exceptions lead. */
static void add_blocks_to_shapes(const struct block_graph *graph)
{
	const struct survey *survey = graph->survey;
	uint64_t *shapes = survey->blocks.shapes.items;

	vec_each(block, &survey->blocks.blocks)
		shapes[block->function] = hash_word(shapes[block->function] + block->size);
	vec_each(link, &graph->links) {
		const struct node *from = &graph->nodes.items[link->from], *to = &graph->nodes.items[link->to];

		if (from->function == to->function && link->kind != LINK_NO_MEMORY)
			shapes[to->function] = hash_word(shapes[to->function] + (to->vaddr - from->vaddr));
	}
}

static int find_blocks(struct elf_file *file, const struct layout *layout, const struct own_ranges *own_code,
		       struct survey *survey, struct error *err)
{
	CLEANUP(block_graph_clear) struct block_graph graph = { .survey = survey };

	if (program_init(&graph.program, file, layout, err) < 0)
		return err->code;
	graph.in_doubt = xcalloc(survey->functions.count + 1, sizeof(*graph.in_doubt));
	graph.callees = xcalloc(layout->functions.count + 1, sizeof(*graph.callees));
	block_graph_cut(&graph);
	block_graph_index(&graph);
	reach(&graph);
	spread_doubt(&graph);
	vec_each(range, own_code)
		exclude_range(&graph, range->start, range->end);
	exclude_restartable(&graph);
	block_graph_mark_errors(&graph);
	vec_each(node, &graph.nodes)
		node->notes |= graph.in_doubt[node->function] ? NODE_ROOT : 0;

	CLEANUP(freep) uint32_t *dominators = block_graph_dominators(&graph);
	CLEANUP(freep) uint32_t *positions = list_blocks(&graph, dominators);

	renumber_dominators(&survey->blocks, positions);
	prune(&graph, positions);
	add_blocks_to_shapes(&graph);
	return 0;
}

int block_table_read(struct elf_file *file, const struct layout *layout, const struct own_ranges *own_code,
		     struct survey *survey, struct error *err)
{
	if (find_blocks(file, layout, own_code, survey, err) < 0)
		return err->code;

	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(file);

	block_table_add_source(survey, file, layout, info);
	return elf_file_check_whole(file, err);
}

void block_table_adopt(struct survey *survey, const struct survey *other)
{
	const struct block_table *from = &other->blocks;
	struct block_table *table = &survey->blocks;
	CLEANUP(freep) uint32_t *positions = xcalloc(from->blocks.count + 1, sizeof(*positions));

	memset(positions, 0xff, from->blocks.count * sizeof(*positions));
	for (uint32_t i = 0; from->blocks.count && i < survey->functions.count; i++) {
		const struct surveyed_function *function = &survey->functions.items[i];
		const uint32_t twin = survey_find_start(other, function->vaddr);
		const bool is_same = twin != SURVEY_NONE && other->functions.items[twin].size == function->size;

		vec_push(&table->shapes, is_same ? from->shapes.items[twin] : function->vaddr);
		if (!is_same)
			vec_push(&table->blocks, whole_function(survey, i));
		for (uint32_t at = block_table_find(from, function->vaddr);
		     is_same && at < from->blocks.count && from->blocks.items[at].function == twin; at++) {
			const struct surveyed_block *block = &from->blocks.items[at];

			positions[at] = (uint32_t)table->blocks.count;
			vec_push(&table->blocks,
				 { block->vaddr, block->size, i, block->dominator, .flags = block->flags });
		}
	}
	renumber_dominators(table, positions);
}
