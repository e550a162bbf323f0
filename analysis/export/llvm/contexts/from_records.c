/* Contexts from samples that had both a call stack and branch records. */
#include "analysis/export/llvm/contexts/sources.h"
#include "analysis/export/llvm/runs.h"
#include "analysis/export/weighted_counts.h"
#include "common/base/compare.h"

/* Of the weight of a binary's ranges. A few are impossible, and are never placed. */
#define ENOUGH_PLACED 0.9

struct piece {
	uint32_t context; /* the node of its innermost call */
	bool is_range;
	struct count count;
};

DEFINE_VEC(pieces, struct piece)
DEFINE_COMPARE_2(compare_pieces, struct piece, context, count.from)

static uint64_t address_of(const struct context_counter *counter, const struct stacks *placed, uint32_t node)
{
	return layout_address_of(counter->code.program->layout, placed->nodes.items[node].offset);
}

/* Appends the calls down to `node`, each with the tail calls that followed it, on the way to `callee`. */
static void add_calls(struct context_counter *counter, const struct tail_calls *tails, const struct stacks *placed,
		      uint32_t node, const struct function *callee, struct addresses *calls)
{
	const uint64_t vaddr = node == STACK_ROOT ? ADDRESS_FOREIGN : address_of(counter, placed, node);
	const struct function *caller = layout_find_function(counter->code.program->layout, vaddr);

	if (!caller)
		return;
	add_calls(counter, tails, placed, placed->nodes.items[node].parent, caller, calls);
	vec_push(calls, vaddr);
	tail_calls_follow(tails, vaddr, callee, calls);
}

/* Adds the pieces from `first` on that have its context and its function, and returns the next. */
static const struct piece *add_function(struct context_counter *counter, const struct tail_calls *tails,
					const struct stacks *placed, const struct piece *first, const struct piece *end)
{
	const struct flow_graph *graph = decoded_function_at(&counter->code, first->count.from);
	CLEANUP(counts_clear) struct counts ranges = { 0 }, branches = { 0 };
	CLEANUP(addresses_clear) struct addresses calls = { 0 };
	const struct piece *piece = first;

	if (!graph)
		return first + 1;
	for (; piece < end && piece->context == first->context &&
	       piece->count.from - graph->function->vaddr < graph->function->size;
	     piece++)
		vec_push(piece->is_range ? &ranges : &branches, piece->count);

	CLEANUP(freep) uint64_t *runs = runs_of_ranges(graph, &ranges, false, NULL);

	add_calls(counter, tails, placed, first->context, graph->function, &calls);
	context_counter_add(counter, &(struct context_counts){ &calls, graph, runs, &branches });
	return piece;
}

bool contexts_from_records(struct context_counter *counter, const struct stacks *placed, int64_t binary_id,
			   const struct counts *ranges)
{
	CLEANUP(pieces_clear) struct pieces pieces = { 0 };
	CLEANUP(counts_clear) struct counts branches = { 0 };
	CLEANUP(tail_calls_clear) struct tail_calls tails = { 0 };
	struct count seen = { 0 };

	vec_each(count, &placed->counts) {
		const struct stack_node *last = &placed->nodes.items[count->node];

		if (placed->binary_ids.items[last->binary] != binary_id)
			continue;
		if (count->end != STACK_OF_CALL)
			count_merge(&seen, &(struct count){ .count = count->count, .weight = count->weight });
		if (count->end != STACK_OF_UNPLACED && last->parent != STACK_ROOT)
			vec_push(&pieces, { placed->nodes.items[last->parent].parent,
					    count->end == STACK_OF_RANGE,
					    { address_of(counter, placed, last->parent),
					      address_of(counter, placed, count->node), .weight = count->weight } });
	}
	if (!pieces.count || !ranges->count || seen.weight < counts_weight(ranges) * ENOUGH_PLACED)
		return false;
	vec_each(piece, &pieces) {
		piece->count.count = MAX(nearest_count(piece->count.weight / count_mean_period(&seen)), 1);
		if (!piece->is_range)
			vec_push(&branches, piece->count);
	}
	tail_calls_init(&tails, &counter->places->names, &counter->code, &branches);
	vec_sort(&pieces, compare_pieces);
	for (const struct piece *piece = pieces.items; piece < pieces.items + pieces.count;)
		piece = add_function(counter, &tails, placed, piece, pieces.items + pieces.count);
	return true;
}
