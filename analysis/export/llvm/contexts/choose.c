#include "analysis/export/llvm/contexts/choose.h"

#include "analysis/export/llvm/contexts/shorten.h"

/* Of the stacks that pass through the binary. It bounds the contexts at each depth. */
#define LEAST_SHARE 0.0005

struct candidate {
	double stacks;
	bool is_kept;
};

DEFINE_VEC(candidates, struct candidate)

void chosen_contexts_clear(struct chosen_contexts *chosen)
{
	vec_clear(&chosen->frames);
	stack_tree_clear(&chosen->contexts);
}

/* A new array, by node. `ret_total` is for the stacks that pass through the binary. */
static double *count_stacks(const struct stacks *stacks, int64_t binary_id, double *ret_total)
{
	double *through = xcalloc(stacks->nodes.count + 1, sizeof(*through));
	CLEANUP(freep) bool *is_inside = xcalloc(stacks->nodes.count + 1, sizeof(*is_inside));
	struct count all = { 0 };

	for (size_t i = 0; i < stacks->nodes.count; i++) {
		const struct stack_node *node = &stacks->nodes.items[i];

		is_inside[i] = stacks->binary_ids.items[node->binary] == binary_id ||
			       (node->parent != STACK_ROOT && is_inside[node->parent]);
	}
	vec_each(count, &stacks->counts)
		if (is_inside[count->node])
			count_merge(&all, &(struct count){ .count = count->count, .weight = count->weight });
	vec_each(count, &stacks->counts)
		if (all.weight > 0)
			through[count->node] += count->weight / count_mean_period(&all);
	for (size_t i = stacks->nodes.count; i--;)
		if (stacks->nodes.items[i].parent != STACK_ROOT)
			through[stacks->nodes.items[i].parent] += through[i];
	*ret_total = (double)all.count;
	return through;
}

static uint32_t add_frame(struct chosen_contexts *chosen, const struct layout *layout, uint32_t caller, uint64_t vaddr,
			  double stacks)
{
	const uint32_t function = (uint32_t)(layout_find_function(layout, vaddr) - layout->functions.items);

	vec_push(&chosen->frames, { caller, function, .vaddr = vaddr, .stacks = stacks });
	return (uint32_t)chosen->frames.count - 1;
}

static void list_frames(struct chosen_contexts *chosen, const struct stacks *stacks, int64_t binary_id,
			struct decoded_code *code, const struct tail_calls *tails, const double *through)
{
	const struct layout *layout = code->program->layout;
	CLEANUP(freep) uint32_t *frames = xcalloc(stacks->nodes.count + 1, sizeof(*frames));
	CLEANUP(addresses_clear) struct addresses jumps = { 0 };

	for (size_t i = 0; i < stacks->nodes.count; i++) {
		const struct stack_node *node = &stacks->nodes.items[i];
		const struct instruction *instruction =
			stacks->binary_ids.items[node->binary] == binary_id && through[i] > 0
				? decoded_instruction_at(code, layout_address_of(layout, node->offset))
				: NULL;
		uint32_t caller = node->parent == STACK_ROOT ? STACK_ROOT : frames[node->parent];

		frames[i] = STACK_ROOT;
		if (!instruction)
			continue;
		jumps.count = 0;
		if (caller != STACK_ROOT &&
		    !tail_calls_follow(tails, chosen->frames.items[caller].vaddr,
				       layout_find_function(layout, instruction->vaddr), &jumps))
			caller = STACK_ROOT;
		vec_each(jump, &jumps)
			caller = add_frame(chosen, layout, caller, *jump, through[i]);
		frames[i] = add_frame(chosen, layout, caller, instruction->vaddr, through[i]);
	}
}

static uint32_t add_candidate(struct chosen_contexts *chosen, struct candidates *candidates, struct stack_node node)
{
	const uint32_t position = stack_tree_add(&chosen->contexts, node);

	if (position >= candidates->count)
		vec_push(candidates, { 0 });
	return position;
}

static void place_frames(struct chosen_contexts *chosen, struct candidates *candidates)
{
	vec_each(frame, &chosen->frames) {
		if (frame->caller != STACK_ROOT) {
			const struct seen_frame *caller = &chosen->frames.items[frame->caller];

			frame->context =
				add_candidate(chosen, candidates,
					      (struct stack_node){ caller->context, frame->function, caller->vaddr });
			candidates->items[frame->context].stacks += frame->stacks;
		}
		if (frame->caller == STACK_ROOT || !candidates->items[frame->context].is_kept)
			frame->context =
				add_candidate(chosen, candidates, (struct stack_node){ STACK_ROOT, frame->function });
	}
}

static bool is_recursive(const struct stack_tree *contexts, const struct stack_node *node)
{
	for (uint32_t above = node->parent; above != STACK_ROOT; above = contexts->nodes.items[above].parent)
		if (contexts->nodes.items[above].binary == node->binary)
			return true;
	return false;
}

/* Returns whether the choice has changed. */
static bool keep_frequent(const struct stack_tree *contexts, struct candidates *candidates, double least)
{
	bool changed = false;

	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->items[i];
		const bool is_kept = candidate->stacks > least && !is_recursive(contexts, &contexts->nodes.items[i]);

		changed |= is_kept != candidate->is_kept;
		*candidate = (struct candidate){ .is_kept = is_kept };
	}
	return changed;
}

/*
 * Each round makes the contexts one call longer. A frame whose context is rare starts anew from its function's own, so
 * a hot call in a function with many rare callers still gets a context.
 */
void contexts_choose(struct chosen_contexts *ret, const struct stacks *stacks, int64_t binary_id,
		     struct decoded_code *code, const struct tail_calls *tails)
{
	double total;
	CLEANUP(freep) double *through = count_stacks(stacks, binary_id, &total);
	CLEANUP(candidates_clear) struct candidates candidates = { 0 };

	vec_reserve(&candidates, 1);
	list_frames(ret, stacks, binary_id, code, tails, through);
	place_frames(ret, &candidates);
	for (int calls = 0;
	     calls < CONTEXT_CALLS_MAX && keep_frequent(&ret->contexts, &candidates, total * LEAST_SHARE); calls++)
		place_frames(ret, &candidates);
}
