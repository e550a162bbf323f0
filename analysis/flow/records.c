/* Turns flows into the ranges and branches that branch records would have given. */
#include <math.h>

#include "analysis/flow/estimate.h"
#include "analysis/flow/model.h"

struct writer {
	const struct flow_model *model;
	struct profile *profile;
	struct counts open; /* ranges without an end yet, by start */
	uint64_t running;   /* their sum */
	uint64_t *called;   /* by routine */
};

/* To a compiler 0 means cold, so only the trace that every arc has is rounded down to it. */
static uint64_t count_of(double flow)
{
	return flow < 10 * FLOW_TRACE ? 0 : (uint64_t)MIN(MAX(round(flow * FLOW_SCALE), 1), (double)(COUNT_MAX >> 1));
}

static void add(struct writer *writer, enum count_kind kind, uint64_t from, uint64_t to, uint64_t count)
{
	if (count)
		vec_push(&writer->profile->kinds[kind], { from, to, count, .weight = (double)count });
}

static void run_from(struct writer *writer, uint64_t vaddr, uint64_t count)
{
	if (count > writer->running)
		vec_push(&writer->open, { vaddr, .count = count - writer->running });
	writer->running = count;
}

/* Ends ranges at the instruction, until at most `onward` are left. */
static void run_to(struct writer *writer, uint64_t vaddr, uint64_t onward)
{
	while (writer->running > onward) {
		struct count *range = vec_last(&writer->open);
		const uint64_t ended = MIN(range->count, writer->running - onward);

		add(writer, COUNT_RANGE, range->from, vaddr, ended);
		writer->running -= ended;
		range->count -= ended;
		writer->open.count -= !range->count;
	}
}

static void add_call(struct writer *writer, uint64_t from, uint32_t callee, uint64_t count)
{
	add(writer, COUNT_BRANCH, from, writer->model->routines.items[callee].function->vaddr, count);
	writer->called[callee] = count_add(writer->called[callee], count);
}

static void write_block(struct writer *writer, const struct flow_block *block)
{
	const struct flow_model *model = writer->model;
	const uint64_t count = MAX(count_of(flow_of(model, block->arc)), (uint64_t)(block->samples.count > 0));
	uint64_t onward = 0, returned_to = 0;

	run_from(writer, block->vaddr, count);
	for (uint32_t i = 0; i < block->call_count; i++) {
		const struct flow_call *call = &model->calls.items[block->first_call + i];

		if (call->callee != NO_ROUTINE)
			add_call(writer, call->vaddr, call->callee, count_of(flow_of(model, call->arc)));
		else if (call->is_jump && call->target)
			add(writer, COUNT_BRANCH, call->vaddr, ADDRESS_FOREIGN, count_of(flow_of(model, call->arc)));
		if (call->is_jump)
			continue;
		run_to(writer, call->vaddr, 0);
		if (call->vaddr == block->last) {
			returned_to = call->vaddr + call->size;
			continue;
		}
		add(writer, COUNT_BRANCH, ADDRESS_FOREIGN, call->vaddr + call->size, count);
		run_from(writer, call->vaddr + call->size, count);
	}
	for (uint32_t i = 0; i < block->edge_count; i++) {
		const struct flow_edge *edge = &model->edges.items[block->first_edge + i];
		const uint64_t along = count_of(flow_of(model, edge->arc));

		if (edge->is_taken)
			add(writer, COUNT_BRANCH, block->last, edge->to, along);
		else if (returned_to)
			add(writer, COUNT_BRANCH, ADDRESS_FOREIGN, returned_to, along);
		else
			onward = MIN(along, count_of(flow_of(model, block[1].arc)));
	}
	run_to(writer, block->last, onward);
}

void flow_model_write(const struct flow_model *model, struct profile *profile)
{
	CLEANUP(freep) uint64_t *called = xcalloc(model->routines.count + 1, sizeof(*called));
	struct writer writer = { model, profile, .called = called };

	vec_each(block, &model->blocks)
		write_block(&writer, block);
	vec_each(target, &model->targets)
		if (target->to != NO_ROUTINE)
			add_call(&writer, model->calls.items[target->from].vaddr, (uint32_t)target->to,
				 count_of(flow_to_target(model, target)));
	for (uint32_t i = 0; i < model->routines.count; i++) {
		const struct flow_routine *routine = &model->routines.items[i];
		const double flow = flow_of(model, routine->entry_arc);
		/* A slow function looks hotter than its calls. Only as far as the stacks allow did others call it. */
		const double stray = called[i] ? (routine->stray_stacks + 1) / (routine->stacks + 1) : 1;

		if (count_of(flow) > called[i] && !routine->is_part)
			add_call(&writer, ADDRESS_FOREIGN, i, MIN(count_of(flow) - called[i], count_of(flow * stray)));
	}
	counts_clear(&writer.open);
	counts_normalize(&profile->kinds[COUNT_RANGE]);
	counts_normalize(&profile->kinds[COUNT_BRANCH]);
}
