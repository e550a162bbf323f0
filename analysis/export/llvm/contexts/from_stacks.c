/*
 * Contexts from call stacks and flat counts. Calls flow from the top down: a context's share of its function's entries
 * is its share of the calls, so callers and callees agree. Within the function, the stacks that pass through a block
 * move that block's shares, the further the more of them there are.
 */
#include "analysis/annotate/block_counts.h"
#include "analysis/export/llvm/contexts/choose.h"
#include "analysis/export/llvm/contexts/sources.h"
#include "analysis/export/llvm/runs.h"
#include "analysis/export/weighted_counts.h"

/* What the calls say of a share weighs as much as this many stacks. */
#define PRIOR_STACKS 8
/* Counts that should be equal may differ by this factor. */
#define NOISE 1.25
/* Functions that call each other use the shares of the pass before. */
#define PASSES 3

struct context {
	uint32_t node; /* in the chosen ones; STACK_ROOT if no stack shows the function's own */
	double stacks, calls;
};

/* A function of the layout. Its blocks are the stretches of instructions that have one count. */
struct shared {
	const struct flow_graph *graph;
	uint64_t *runs;		      /* by instruction */
	uint32_t *block_of;	      /* likewise */
	struct positions firsts;      /* the first instruction of each block */
	VEC(struct context) contexts; /* the first is its own */
	double calls;		      /* from anywhere */
	double loops;		      /* jumps of its own to its first instruction */
	bool is_called;		      /* from one of its contexts */
	float *stacks;		      /* by block, and within that by context */
	double *shares;		      /* likewise; each includes those of the contexts before it */
	int passes;
};

struct sharing {
	struct context_counter *counter;
	const struct profile *flow;
	bool estimated;
	struct chosen_contexts chosen;
	uint32_t *columns;    /* by chosen context: its position in its function's */
	struct map functions; /* by position in the layout */
};

static void sharing_clear(struct sharing *sharing)
{
	map_each(slot, &sharing->functions) {
		struct shared *shared = slot->value;

		free(shared->runs);
		free(shared->block_of);
		vec_clear(&shared->firsts);
		vec_clear(&shared->contexts);
		free(shared->stacks);
		free(shared->shares);
		free(shared);
	}
	map_clear(&sharing->functions);
	free(sharing->columns);
	chosen_contexts_clear(&sharing->chosen);
}

/* NULL for a PLT stub. */
static struct shared *add_function(struct sharing *sharing, const struct function *function)
{
	const size_t position = (size_t)(function - sharing->counter->code.program->layout->functions.items);
	const struct flow_graph *graph = decoded_function_at(&sharing->counter->code, function->vaddr);
	struct shared *shared = map_get(&sharing->functions, position);

	if (shared || !graph)
		return shared;

	const struct counts ranges = counts_in_function(&sharing->flow->kinds[COUNT_RANGE], function);
	const struct instruction *code = graph->instructions.items;

	shared = xcalloc(1, sizeof(*shared));
	*shared = (struct shared){ graph, runs_of_ranges(graph, &ranges, sharing->estimated, NULL),
				   xcalloc(graph->instructions.count + 1, sizeof(*shared->block_of)) };
	for (uint32_t i = 0; i < graph->instructions.count; i++) {
		if (!i || shared->runs[i] != shared->runs[i - 1] ||
		    (code[i - 1].flow != FLOW_NEXT && !instruction_is_call(&code[i - 1])))
			vec_push(&shared->firsts, i);
		shared->block_of[i] = (uint32_t)shared->firsts.count - 1;
	}
	vec_push(&shared->contexts, { STACK_ROOT });
	map_put(&sharing->functions, position, shared);
	return shared;
}

/* Where the row of the block with this instruction begins. */
static size_t row_at(const struct shared *shared, uint64_t vaddr)
{
	const size_t instruction = vec_upper_bound(&shared->graph->instructions, vaddr, vaddr) - 1;

	return shared->block_of[instruction] * shared->contexts.count;
}

static void take_frames(struct sharing *sharing)
{
	const struct layout *layout = sharing->counter->code.program->layout;
	const struct chosen_contexts *chosen = &sharing->chosen;

	sharing->columns = xcalloc(chosen->contexts.nodes.count + 1, sizeof(*sharing->columns));
	vec_each(frame, &chosen->frames) {
		struct shared *shared = add_function(sharing, &layout->functions.items[frame->function]);
		uint32_t *column = &sharing->columns[frame->context];

		if (!*column && chosen->contexts.nodes.items[frame->context].parent != STACK_ROOT) {
			*column = (uint32_t)shared->contexts.count;
			vec_push(&shared->contexts, { frame->context });
		}
		shared->contexts.items[*column].stacks += frame->stacks;
	}
	map_each(slot, &sharing->functions) {
		struct shared *shared = slot->value;

		shared->stacks = xcalloc(shared->firsts.count * shared->contexts.count + 1, sizeof(*shared->stacks));
		shared->shares = xcalloc(shared->firsts.count * shared->contexts.count + 1, sizeof(*shared->shares));
	}
	vec_each(frame, &chosen->frames) {
		struct shared *shared = map_get(&sharing->functions, frame->function);

		shared->stacks[row_at(shared, frame->vaddr) + sharing->columns[frame->context]] += (float)frame->stacks;
	}
}

static void add_up_calls(struct sharing *sharing)
{
	struct decoded_code *code = &sharing->counter->code;

	vec_each(branch, &sharing->flow->kinds[COUNT_BRANCH]) {
		const struct function *callee = layout_find_function(code->program->layout, branch->to);
		struct shared *shared = callee && callee->vaddr == branch->to ? add_function(sharing, callee) : NULL;
		const struct instruction *source =
			shared ? flow_graph_find_instruction(shared->graph, branch->from) : NULL;

		if (shared && (!source || instruction_is_call(source)))
			shared->calls += (double)branch->count;
		else if (shared)
			shared->loops += (double)branch->count;
	}
}

/* A block in no loop cannot run more often in a context than that is entered. The excess goes where there is room. */
static void cap_by_entries(double *shares, const double *entries, size_t count, double most_for_an_entry)
{
	double excess = 0, room = 0;

	for (size_t i = 0; i < count; i++) {
		excess += MAX(shares[i] - entries[i] * most_for_an_entry, 0);
		room += MAX(entries[i] * most_for_an_entry - shares[i], 0);
	}
	for (size_t i = 0; i < count && room > 0; i++) {
		const double most = entries[i] * most_for_an_entry;

		shares[i] = shares[i] >= most ? most : shares[i] + (most - shares[i]) * excess / room;
	}
}

/* Without stacks of its own, a block is shared like the entries or, as far as it loops, like the function's time. */
static void share_block(struct shared *shared, size_t block, const double *entries, const double *times)
{
	const size_t count = shared->contexts.count;
	const float *stacks = &shared->stacks[block * count];
	double *shares = &shared->shares[block * count];
	const double runs = (double)shared->runs[shared->firsts.items[block]], head = (double)shared->runs[0];
	const double straight = runs > head ? head / runs : 1;
	double all = PRIOR_STACKS;

	for (size_t i = 0; i < count; i++)
		all += stacks[i];
	for (size_t i = 0; i < count; i++)
		shares[i] = (stacks[i] + PRIOR_STACKS * (straight * entries[i] + (1 - straight) * times[i])) / all;
	if (shared->is_called && runs > 0 && runs <= head * NOISE)
		cap_by_entries(shares, entries, count, MAX(head / runs, 1) * MIN(MAX(head / runs, 1), NOISE));
	for (size_t i = 1; i < count; i++)
		shares[i] += shares[i - 1];
	shares[count - 1] = 1;
}

static void share_blocks(struct shared *shared)
{
	const size_t count = shared->contexts.count;
	CLEANUP(freep) double *entries = xcalloc(count, sizeof(*entries)), *times = xcalloc(count, sizeof(*times));
	double stacks = 0, calls = 0;

	vec_each(context, &shared->contexts) {
		stacks += context->stacks;
		calls += context->calls;
	}
	/* The cold part of a split function is never called, so its time is all that there is to go by. */
	for (size_t i = 0; i < count; i++) {
		const struct context *context = &shared->contexts.items[i];

		if (shared->is_called)
			entries[i] = (i ? context->calls : MAX(shared->calls - calls, 0)) / MAX(shared->calls, calls);
		else
			entries[i] = stacks > 0 ? context->stacks / stacks : 1;
		times[i] = (context->stacks + PRIOR_STACKS * entries[i]) / (stacks + PRIOR_STACKS);
	}
	for (size_t block = 0; block < shared->firsts.count; block++)
		share_block(shared, block, entries, times);
}

/* Rounded so that the portions of a count add up to it. */
static uint64_t portion(const struct shared *shared, size_t row, size_t column, uint64_t count)
{
	const uint64_t upper = nearest_count((double)count * shared->shares[row + column]);
	const uint64_t lower = column ? nearest_count((double)count * shared->shares[row + column - 1]) : 0;

	return upper > lower ? upper - lower : 0;
}

static uint64_t count_between(const struct counts *branches, uint64_t from, uint64_t to)
{
	for (size_t i = vec_upper_bound(branches, from, from); i-- && branches->items[i].from == from;)
		if (branches->items[i].to == to)
			return branches->items[i].count;
	return 0;
}

static void share_after_callers(struct sharing *sharing, struct shared *shared, int pass)
{
	const struct stack_node *nodes = sharing->chosen.contexts.nodes.items;

	if (shared->passes > pass)
		return;
	shared->passes++;
	for (size_t i = 1; pass && i < shared->contexts.count; i++) {
		const struct stack_node *node = &nodes[shared->contexts.items[i].node];
		struct shared *caller = map_get(&sharing->functions, nodes[node->parent].binary);
		const uint64_t calls = count_between(&sharing->flow->kinds[COUNT_BRANCH], node->offset,
						     shared->graph->function->vaddr);

		share_after_callers(sharing, caller, pass);
		shared->is_called |= calls && shared->calls > 0;
		shared->contexts.items[i].calls =
			(double)portion(caller, row_at(caller, node->offset), sharing->columns[node->parent], calls);
	}
	share_blocks(shared);
}

static void add_calls(const struct stack_tree *contexts, uint32_t node, struct addresses *calls)
{
	if (node == STACK_ROOT || contexts->nodes.items[node].parent == STACK_ROOT)
		return;
	add_calls(contexts, contexts->nodes.items[node].parent, calls);
	vec_push(calls, contexts->nodes.items[node].offset);
}

/* Calls and entries are counted or estimated apart. The inliner compares them, so the calls give way. */
static uint64_t fit_to_entries(const struct sharing *sharing, const struct count *branch)
{
	const struct layout *layout = sharing->counter->code.program->layout;
	const struct function *function = layout_find_function(layout, branch->to);
	const struct shared *callee =
		function && function->vaddr == branch->to
			? map_get(&sharing->functions, (size_t)(function - layout->functions.items))
			: NULL;

	if (!callee || callee->calls <= 0 || (double)callee->runs[0] <= callee->loops)
		return branch->count;
	return nearest_count((double)branch->count * ((double)callee->runs[0] - callee->loops) / callee->calls);
}

static void count_context(struct sharing *sharing, const struct shared *shared, size_t column)
{
	const struct flow_graph *graph = shared->graph;
	const struct counts all = counts_in_function(&sharing->flow->kinds[COUNT_BRANCH], graph->function);
	CLEANUP(freep) uint64_t *runs = xcalloc(graph->instructions.count + 1, sizeof(*runs));
	CLEANUP(counts_clear) struct counts branches = { 0 };
	CLEANUP(addresses_clear) struct addresses calls = { 0 };

	for (size_t i = 0; i < graph->instructions.count; i++)
		runs[i] = portion(shared, shared->block_of[i] * shared->contexts.count, column, shared->runs[i]);
	vec_each(branch, &all) {
		const uint64_t count =
			flow_graph_find_instruction(graph, branch->from)
				? portion(shared, row_at(shared, branch->from), column, fit_to_entries(sharing, branch))
				: 0;

		if (count)
			vec_push(&branches, { branch->from, branch->to, count });
	}
	add_calls(&sharing->chosen.contexts, shared->contexts.items[column].node, &calls);
	context_counter_add(sharing->counter, &(struct context_counts){ &calls, graph, runs, &branches });
}

void contexts_from_stacks(struct context_counter *counter, const struct stacks *stacks, int64_t binary_id,
			  const struct profile *flow, bool estimated)
{
	CLEANUP(sharing_clear) struct sharing sharing = { counter, flow, estimated };
	CLEANUP(tail_calls_clear) struct tail_calls tails = { 0 };
	CLEANUP(function_list_clear)
	struct function_list functions = functions_with_counts(counter->code.program->layout, flow);

	tail_calls_init(&tails, &counter->places->names, &counter->code, &flow->kinds[COUNT_BRANCH]);
	contexts_choose(&sharing.chosen, stacks, binary_id, &counter->code, &tails);
	vec_each(function, &functions)
		add_function(&sharing, *function);
	add_up_calls(&sharing);
	take_frames(&sharing);
	for (int pass = 0; pass <= PASSES; pass++)
		map_each(slot, &sharing.functions)
			share_after_callers(&sharing, slot->value, pass);
	map_each(slot, &sharing.functions) {
		const struct shared *shared = slot->value;

		for (size_t column = 0; column < shared->contexts.count; column++)
			count_context(&sharing, shared, column);
	}
}
