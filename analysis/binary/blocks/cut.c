/*
 * Makes the nodes and links of the graph. The first pass over the code lists where any jump, table or exception leads,
 * across functions too. The second cuts the functions there. A call does not end a block.
 */
#include "analysis/binary/blocks/graph.h"

/* Arm promises progress only to an exclusive sequence that is no longer. */
#define EXCLUSIVE_BYTES 128

/* A link by addresses, from every block that has some of `size` bytes. */
struct way {
	uint64_t from, to;
	uint32_t size;
	uint8_t kind;
};

struct cutting {
	struct block_graph *graph;
	VEC(struct way) ways;
	struct addresses targets;   /* of the ways, sorted after the first pass */
	struct addresses cases;	    /* of tables that account for all indirect jumps of their function */
	struct addresses returning; /* the functions that have a return, by address */
	uint64_t exclusive_end;	    /* of the sequence that the second pass is in */
};

static void cutting_clear(struct cutting *cutting)
{
	vec_clear(&cutting->ways);
	addresses_clear(&cutting->targets);
	addresses_clear(&cutting->cases);
	addresses_clear(&cutting->returning);
}

static bool set_has(const struct addresses *set, uint64_t vaddr)
{
	return set->count && bsearch(&vaddr, set->items, set->count, sizeof(vaddr), address_compare);
}

static void add_target(struct cutting *cutting, struct way way)
{
	vec_push(&cutting->ways, way);
	if (way.kind != LINK_CALL)
		vec_push(&cutting->targets, way.to);
}

static void list_tables(struct cutting *cutting, uint32_t position, const struct flow_graph *code, size_t jumps)
{
	CLEANUP(transfers_clear) struct transfers tables = { 0 };

	if (!jump_tables_prove(&cutting->graph->program, code, &tables))
		cutting->graph->in_doubt[position] = true;
	vec_each(transfer, &tables) {
		add_target(cutting, (struct way){ code->instructions.items[transfer->from].vaddr, transfer->to, 1 });
		jumps -= transfer == tables.items || transfer[-1].from != transfer->from;
	}
	for (size_t i = 0; !jumps && i < tables.count; i++)
		vec_push(&cutting->cases, tables.items[i].to);
}

static void list_ways(struct cutting *cutting, uint32_t position, const struct flow_graph *code)
{
	struct block_graph *graph = cutting->graph;
	CLEANUP(call_sites_clear) struct call_sites sites = landing_pads_read(&graph->program, code->function);
	size_t indirect_jumps = 0, returns = 0;

	vec_each(instruction, &code->instructions) {
		struct way way = { instruction->vaddr, instruction->target, 1 };

		if (instruction->flow == FLOW_CALL && survey_find_start(graph->survey, way.to) != SURVEY_NONE)
			way.kind = LINK_CALL;
		/* What follows a call into its own function is no place to return to, and may be data. */
		else if (instruction->flow == FLOW_INVALID ||
			 (instruction->flow == FLOW_CALL && function_holds(code->function, way.to)))
			graph->in_doubt[position] = true;
		if (instruction_jumps(instruction) ||
		    (instruction->flow == FLOW_CALL && survey_find(graph->survey, way.to) != SURVEY_NONE))
			add_target(cutting, way);
		indirect_jumps += instruction->flow == FLOW_INDIRECT_JUMP;
		returns += instruction->flow == FLOW_RETURN;
	}
	if (returns)
		vec_push(&cutting->returning, code->function->vaddr);
	vec_each(site, &sites)
		add_target(cutting, (struct way){ site->vaddr, site->pad, (uint32_t)site->size, LINK_THROW });
	if (indirect_jumps)
		list_tables(cutting, position, code, indirect_jumps);
}

/* Bits of what is known of an instruction. */
enum {
	IS_TARGET = 1,
	IS_LABEL = 2, /* its address is taken, which does not show that it is code */
	IS_RESUMED = 4,
};

static void mark_instructions(const struct addresses *set, const struct flow_graph *code, uint8_t mark, uint8_t *marks)
{
	const struct instruction *all = code->instructions.items;
	size_t next = 0, end = set->count;

	while (next < end) {
		const size_t middle = next + (end - next) / 2;

		if (set->items[middle] < code->function->vaddr)
			next = middle + 1;
		else
			end = middle;
	}
	for (size_t i = 0; i < code->instructions.count; i++)
		for (; next < set->count && set->items[next] <= all[i].vaddr; next++)
			marks[i] |= set->items[next] == all[i].vaddr ? mark : 0;
}

/* A trap between a load-exclusive and its store makes the store fail, each time that it is tried. */
static void follow_exclusive(struct cutting *cutting, const struct flow_graph *code, const struct instruction *at)
{
	if (cutting->graph->program.file->header.e_machine != EM_AARCH64 || at->size != sizeof(uint32_t))
		return;

	const uint32_t word = word_of(instruction_bytes(code, at));

	if ((word & 0x3f800000) == 0x08000000 && (word & 0x80200000) != 0x00200000) /* but not casp */
		cutting->exclusive_end = word & 0x00400000 ? at->vaddr + EXCLUSIVE_BYTES : 0;
}

static bool is_quiet(struct block_graph *graph, const struct flow_graph *code, size_t first, size_t last)
{
	if (code->instructions.items[last].flow != FLOW_BRANCH)
		return false;
	for (const struct instruction *at = &code->instructions.items[first]; at < &code->instructions.items[last];
	     at++)
		if (!(disassembler_fit(graph->program.disassembler, instruction_bytes(code, at), at) & FIT_PASSABLE))
			return false;
	return true;
}

/* Looks at the instructions of a new node. Returns whether the code after them may run next. */
static bool describe_node(struct cutting *cutting, const struct flow_graph *code, size_t first, size_t last,
			  uint64_t next_vaddr)
{
	struct block_graph *graph = cutting->graph;
	const struct instruction *all = code->instructions.items;
	struct node *node = vec_last(&graph->nodes);
	enum callee callee = CALLEE_ORDINARY;
	size_t call = first;
	bool jumps_if_null;

	if (node->vaddr >= cutting->exclusive_end &&
	    probe_point_find(graph->program.disassembler, &graph->survey->changes,
			     cursor_over(instruction_bytes(code, &all[first]), node->size), node->vaddr, PROBE_CHEAPEST,
			     &node->probe_distance))
		node->notes |= NODE_HAS_POINT | (is_quiet(graph, code, first, last) ? NODE_IS_QUIET : 0);
	for (size_t i = first; i <= last; i++) {
		follow_exclusive(cutting, code, &all[i]);
		if (instruction_is_call(&all[i]) ||
		    (all[i].flow == FLOW_JUMP && !function_holds(code->function, all[i].target))) {
			callee = block_graph_callee(graph, &all[i]);
			call = i;
		}
		if (callee == CALLEE_PANICS || callee == CALLEE_ABORTS || (all[i].flow == FLOW_STOP && !all[i].padding))
			node->notes |= NODE_FAILS;
	}
	if (callee == CALLEE_ALLOCATES && block_graph_tests_result(graph, code, call, last, &jumps_if_null))
		vec_push(&cutting->ways,
			 { node->vaddr, jumps_if_null ? all[last].target : next_vaddr, 1, LINK_NO_MEMORY });
	return instruction_continues(&all[last]) && callee != CALLEE_ABORTS;
}

/* The last instruction of the block that starts at `first`. */
static size_t find_last(struct block_graph *graph, const struct flow_graph *code, const uint8_t *marks, size_t first)
{
	const struct instruction *all = code->instructions.items;
	size_t last = first;

	while (last + 1 < code->instructions.count && !marks[last + 1] &&
	       (all[last].flow == FLOW_NEXT ||
		(instruction_is_call(&all[last]) && block_graph_callee(graph, &all[last]) != CALLEE_ABORTS)))
		last++;
	return last;
}

/* Passes the padding from `at` on: all that cannot run, or else what runs straight into the next block. */
static size_t skip_padding(const struct flow_graph *code, const uint8_t *marks, size_t at, bool runs)
{
	const struct instruction *all = code->instructions.items;
	size_t end = at;

	while (end < code->instructions.count && !(marks[end] & (runs ? UINT8_MAX : IS_TARGET)) &&
	       (runs ? all[end].padding && all[end].flow == FLOW_NEXT : all[end].padding || all[end].flow == FLOW_STOP))
		end++;
	return runs && end < code->instructions.count && !marks[end] ? at : end;
}

/* Whether it ends in a call of something that is not seen to return. */
static bool may_not_return(const struct cutting *cutting, const struct instruction *first,
			   const struct instruction *last)
{
	while (last > first && last->padding)
		last--;
	return instruction_is_call(last) && !set_has(&cutting->returning, last->target);
}

static void cut_function(struct cutting *cutting, uint32_t position, const struct flow_graph *code)
{
	struct block_graph *graph = cutting->graph;
	const struct instruction *all = code->instructions.items;
	const size_t count = code->instructions.count;
	CLEANUP(freep) uint8_t *marks = xcalloc(count + 1, 1);

	mark_instructions(&cutting->targets, code, IS_TARGET, marks);
	mark_instructions(&graph->survey->labels, code, IS_LABEL, marks);
	for (size_t i = 0; i < count; i++)
		if (all[i].flow == FLOW_CALL && block_graph_callee(graph, &all[i]) == CALLEE_RECOVERS)
			marks[i] |= IS_RESUMED;
	cutting->exclusive_end = 0;
	for (size_t first = 0, next; first < count; first = next) {
		const size_t last = find_last(graph, code, marks, first);
		const uint64_t vaddr = all[first].vaddr;

		vec_push(&graph->nodes, { vaddr, (uint32_t)(all[last].vaddr + all[last].size - vaddr), position });

		struct node *node = vec_last(&graph->nodes);
		const struct instruction *end = &all[skip_padding(code, marks, last + 1, true) - 1];
		const bool runs_on = describe_node(cutting, code, first, last, end->vaddr + end->size);

		if (marks[first] & IS_RESUMED)
			node->notes |= NODE_ROOT | NODE_REACHED;
		if (marks[first] & IS_LABEL && !set_has(&cutting->cases, vaddr))
			node->notes |= NODE_ROOT;
		next = skip_padding(code, marks, last + 1, runs_on);
		if (runs_on)
			node->size = (uint32_t)(end->vaddr + end->size - vaddr);
		if (runs_on && next < count)
			vec_push(&graph->links,
				 { (uint32_t)graph->nodes.count - 1, (uint32_t)graph->nodes.count,
				   marks[next] & IS_LABEL && may_not_return(cutting, &all[first], &all[last])
					   ? LINK_GUESS
					   : LINK_FLOW });
		else if (runs_on)
			node->notes |= NODE_EXITS;
	}
	vec_push(&graph->survey->blocks.shapes, block_graph_shape(graph, code));
}

/* The node in which an address lies, or the first after it. */
static uint32_t node_from(const struct block_graph *graph, uint64_t vaddr)
{
	const size_t after = vec_upper_bound(&graph->nodes, vaddr, vaddr);

	return (uint32_t)(after -
			  (after && vaddr - graph->nodes.items[after - 1].vaddr < graph->nodes.items[after - 1].size));
}

static void link_way(struct block_graph *graph, const struct way *way)
{
	struct node *nodes = graph->nodes.items;
	const uint32_t to = node_from(graph, way->to);
	const bool arrives = to < graph->nodes.count && nodes[to].vaddr == way->to;
	const uint32_t entered = arrives ? SURVEY_NONE : survey_find(graph->survey, way->to);

	if (entered != SURVEY_NONE) /* within an instruction */
		graph->in_doubt[entered] = true;
	for (uint32_t from = node_from(graph, way->from);
	     from < graph->nodes.count && nodes[from].vaddr < way->from + way->size; from++) {
		if (arrives)
			vec_push(&graph->links, { from, to, way->kind });
		else if (way->kind == LINK_FLOW)
			nodes[from].notes |= NODE_EXITS;
	}
}

static void each_function(struct cutting *cutting, void (*visit)(struct cutting *, uint32_t, const struct flow_graph *))
{
	struct block_graph *graph = cutting->graph;

	for (uint32_t i = 0; i < graph->survey->functions.count; i++) {
		const struct surveyed_function *surveyed = &graph->survey->functions.items[i];
		const struct function *named = layout_find_function(graph->program.layout, surveyed->vaddr);
		const struct function function = { surveyed->vaddr, surveyed->size, named ? named->name : 0 };
		CLEANUP(flow_graph_clear) struct flow_graph code = { .function = &function };

		if (flow_graph_decode(&graph->program, &code, NULL) < 0)
			graph->in_doubt[i] = true;
		visit(cutting, i, &code);
	}
}

void block_graph_cut(struct block_graph *graph)
{
	CLEANUP(cutting_clear) struct cutting cutting = { graph };

	each_function(&cutting, list_ways);
	sorted_make_set(&cutting.targets, address_compare);
	sorted_make_set(&cutting.cases, address_compare);
	sorted_make_set(&graph->survey->labels, address_compare);
	each_function(&cutting, cut_function);
	vec_each(way, &cutting.ways)
		link_way(graph, way);
}
