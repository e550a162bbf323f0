/*
 * Lays the call edges of the stacks over the model's calls. A function that jumps on to another leaves no frame, so the
 * callee in a stack need not be the one that was called.
 */
#include "analysis/flow/model.h"
#include "analysis/heat/heatmap.h"

#define NO_CALL UINT32_MAX

/* A stub is only a way to another binary. */
static uint32_t routine_unless_stub(const struct flow_model *model, const struct layout *layout, uint32_t routine)
{
	return routine == NO_ROUTINE || layout_is_stub(layout, model->routines.items[routine].function) ? NO_ROUTINE
													: routine;
}

static struct counts counts_from(const struct counts *counts, uint64_t from)
{
	return counts_in_interval(counts, (struct address_interval){ from, from });
}

/* How functions leave without returning. */
struct exits {
	struct counts direct; /* from a routine to another, or to NO_ROUTINE for another binary */
	uint32_t *indirect;   /* by routine: its only indirect jump that has no table, as a position in `calls` */
};

static void exits_clear(struct exits *exits)
{
	counts_clear(&exits->direct);
	free(exits->indirect);
}

static struct exits find_exits(const struct flow_model *model, const struct layout *layout)
{
	struct exits exits = { .indirect = xcalloc(model->routines.count + 1, sizeof(*exits.indirect)) };
	CLEANUP(freep) uint32_t *found = xcalloc(model->routines.count + 1, sizeof(*found));

	memset(exits.indirect, 0xff, model->routines.count * sizeof(*exits.indirect));
	vec_each(call, &model->calls) {
		if (!call->is_jump)
			continue;

		const uint32_t routine = flow_model_find_routine(model, call->vaddr);

		if (!call->target)
			exits.indirect[routine] = found[routine]++ ? NO_CALL : (uint32_t)(call - model->calls.items);
		else if (call->callee != NO_ROUTINE ||
			 layout_is_stub(layout, layout_find_function(layout, call->target)))
			vec_push(&exits.direct, { routine, routine_unless_stub(model, layout, call->callee), 1 });
	}
	counts_normalize(&exits.direct);
	return exits;
}

static struct flow_call *find_call(struct flow_model *model, uint64_t last_byte)
{
	const size_t above = vec_upper_bound(&model->calls, vaddr, last_byte);
	struct flow_call *call = above ? &model->calls.items[above - 1] : NULL;

	return call && !call->is_jump && last_byte == call->vaddr + call->size - 1 ? call : NULL;
}

static void add_target(struct flow_model *model, struct flow_call *call, uint32_t callee, const struct count *edge)
{
	call->stacks += edge->weight;
	vec_push(&model->targets,
		 { (uint64_t)(call - model->calls.items), callee, edge->count, .weight = edge->weight });
}

static void add_edge(struct flow_model *model, const struct exits *exits, uint32_t seen, const struct count *edge)
{
	struct flow_call *call = find_call(model, edge->from);

	if (!call) {
		if (seen != NO_ROUTINE) {
			model->routines.items[seen].stacks += edge->weight;
			model->routines.items[seen].stray_stacks += edge->weight;
		}
		return;
	}
	if (!call->target) {
		add_target(model, call, seen, edge);
		return;
	}
	call->stacks += edge->weight;
	if (call->callee == NO_ROUTINE)
		return;
	model->routines.items[call->callee].stacks += edge->weight;

	const struct counts direct = counts_from(&exits->direct, call->callee);
	const uint32_t indirect = exits->indirect[call->callee];

	if (seen != call->callee && indirect != NO_CALL && !sorted_find(&direct, to, seen))
		add_target(model, &model->calls.items[indirect], seen, edge);
}

/* If one target of a call jumps to another, the stacks of the second are taken to be the first's. */
static void fold_targets(struct flow_model *model, const struct exits *exits)
{
	vec_each(target, &model->targets) {
		const struct counts siblings = counts_from(&model->targets, target->from);
		const struct counts direct = counts_from(&exits->direct, target->to);

		vec_each(exit, &direct) {
			struct count *reached = sorted_find(&siblings, to, exit->to);

			if (reached && reached != target && target->weight > 0) {
				target->weight += reached->weight;
				reached->weight = 0;
			}
		}
	}
	vec_each(target, &model->targets)
		if (target->to != NO_ROUTINE)
			model->routines.items[target->to].stacks += target->weight;
}

void flow_model_add_stacks(struct flow_model *model, const struct layout *layout, const struct counts *call_edges)
{
	CLEANUP(exits_clear) struct exits exits = find_exits(model, layout);

	vec_each(edge, call_edges)
		add_edge(model, &exits, routine_unless_stub(model, layout, flow_model_find_routine(model, edge->to)),
			 edge);
	counts_normalize(&model->targets);
	fold_targets(model, &exits);
}

/* Stacks show time, so they are divided by the time that a call of the target takes. */
static double calls_implied(const struct flow_model *model, const struct count *target)
{
	const struct flow_call *call = &model->calls.items[target->from];

	if (target->weight <= 0)
		return 0;
	if (target->to == NO_ROUTINE)
		return target->weight / call->stacks * flow_of(model, call->arc);

	const struct flow_routine *callee = &model->routines.items[target->to];
	return target->weight / callee->stacks * flow_of(model, callee->entry_arc);
}

void flow_model_imply_calls(struct flow_model *model)
{
	vec_each(target, &model->targets)
		model->calls.items[target->from].implied = 0;
	vec_each(target, &model->targets)
		model->calls.items[target->from].implied += calls_implied(model, target);
}

double flow_to_target(const struct flow_model *model, const struct count *target)
{
	const struct flow_call *call = &model->calls.items[target->from];

	return flow_of(model, call->arc) * calls_implied(model, target) / call->implied;
}
