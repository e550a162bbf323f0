/*
 * What the samples and the stacks say of each arc. Samples measure time, and an instruction that waits for memory takes
 * many times as long as its neighbours. So a large count is trusted little more than a small one, and of the
 * instructions and blocks that must have run equally often, the typical ones prevail over the slow ones.
 */
#include "analysis/flow/model.h"

/* The first steps find the scale of each function, and the last ones only balance the flows. */
#define STEPS 24
#define FIRST_STEP_WITH_CALLS 8
#define BALANCING_STEPS 5
#define FIRST_SLACK 0.1
#define SLACK_DECAY 0.4

/* The variance of a count over its square, beyond chance. Fitted to traces of real programs, as is the rest. */
#define SPREAD 0.1
/* An instruction counts as at most this many times as slow as the others. */
#define STALL_MAX 6
/* A branch is taken to have gone to each sampled target this often, so that chance seldom empties an edge. */
#define EDGE_PRIOR 0.2
/* What a function says of its callers, and they of it, counts as much as this many instructions. */
#define CALL_EXPOSURE 10

static void observe(struct arc *arc, double seen, double exposure)
{
	const double weight = 1 / (1 + SPREAD * (seen + exposure * arc->flow) / 2);

	arc->seen += weight * seen;
	arc->exposure += weight * exposure;
}

/* For an arc that was not seen itself. Unless others say otherwise, its part of `whole` is that of `seen`. */
static void presume(struct arc *arc, double seen, double seen_in_all, double whole)
{
	arc->seen = seen;
	arc->exposure = seen_in_all / whole;
}

static double prior_of(const struct flow_block *block, const struct flow_edge *edge, double prior)
{
	return FLOW_TRACE + (block->edge_count > 1 && edge->leads_to_samples ? prior : 0);
}

static void observe_block(struct flow_model *model, const struct flow_block *block)
{
	struct arc *arcs = model->network.arcs.items, *arc = &arcs[block->arc];
	double seen = 0;

	vec_each(sample, &block->samples)
		seen += MIN((double)sample->count, STALL_MAX * (arc->flow + 1));
	arc->seen = FLOW_TRACE;
	arc->exposure = 0;
	observe(arc, seen, block->instructions);

	const double prior = MIN(EDGE_PRIOR, arc->seen / 2 / MAX(block->edge_count, 1));
	double all = 0;

	for (uint32_t i = 0; i < block->edge_count; i++)
		all += prior_of(block, &model->edges.items[block->first_edge + i], prior);
	for (uint32_t i = 0; i < block->edge_count; i++)
		presume(&arcs[model->edges.items[block->first_edge + i].arc],
			prior_of(block, &model->edges.items[block->first_edge + i], prior), all, arc->flow);
	for (uint32_t i = 0; i < block->call_count; i++) {
		const struct flow_call *call = &model->calls.items[block->first_call + i];

		if (call->is_jump)
			presume(&arcs[call->arc], FLOW_TRACE, FLOW_TRACE, arc->flow);
	}
}

/* The known ways into a function. */
struct callers {
	double calls, jumps; /* flows */
	double stacks;	     /* through those calls */
	double entries;	     /* the part of its entries that they are to explain */
};

/* A function is entered as often as it is called, and its stacks show from where. */
static void observe_calls(struct flow_model *model)
{
	CLEANUP(freep) struct callers *all = xcalloc(model->routines.count + 1, sizeof(*all));
	struct arc *arcs = model->network.arcs.items;

	vec_each(call, &model->calls) {
		if (call->callee == NO_ROUTINE)
			continue;
		*(call->is_jump ? &all[call->callee].jumps : &all[call->callee].calls) += flow_of(model, call->arc);
		all[call->callee].stacks += call->stacks;
	}
	vec_each(target, &model->targets) {
		if (target->to == NO_ROUTINE)
			continue;
		all[target->to].calls += flow_to_target(model, target);
		all[target->to].stacks += target->weight;
	}
	for (size_t i = 0; i < model->routines.count; i++) {
		const struct flow_routine *routine = &model->routines.items[i];
		struct arc *entry = &arcs[routine->entry_arc];
		const double known = all[i].calls + all[i].jumps;

		all[i].entries = (entry->flow * all[i].stacks + MIN(known, entry->flow)) / (routine->stacks + 1);
		if (known > 0)
			observe(entry, CALL_EXPOSURE * MAX(known + entry->flow - all[i].entries, 0), CALL_EXPOSURE);
	}
	vec_each(call, &model->calls) {
		if (call->implied > 0) {
			const double exposure = MIN(CALL_EXPOSURE, call->stacks / call->implied);

			observe(&arcs[call->arc], exposure * call->implied, exposure);
		}
		if (call->callee == NO_ROUTINE || model->routines.items[call->callee].is_part)
			continue;

		const struct callers *callers = &all[call->callee];
		const double known = callers->calls + callers->jumps, so_far = flow_of(model, call->arc) / known;
		const double share = call->is_jump
					     ? so_far
					     : (call->stacks * callers->calls / known + so_far) / (callers->stacks + 1);
		const double exposure =
			MIN(CALL_EXPOSURE, MAX(callers->stacks / callers->entries, CALL_EXPOSURE * so_far));

		observe(&arcs[call->arc], exposure * share * callers->entries, exposure);
	}
}

void flow_model_fit(struct flow_model *model)
{
	double slack = FIRST_SLACK;

	for (int step = 0; step < STEPS; step++) {
		if (step < STEPS - BALANCING_STEPS) {
			vec_each(block, &model->blocks)
				observe_block(model, block);
			vec_each(routine, &model->routines)
				presume(&model->network.arcs.items[routine->entry_arc], FLOW_TRACE, FLOW_TRACE,
					flow_of(model, routine->first_arc));
			if (step >= FIRST_STEP_WITH_CALLS)
				observe_calls(model);
		}
		circulation_step(&model->network, slack);
		flow_model_imply_calls(model);
		slack *= SLACK_DECAY;
	}
}
