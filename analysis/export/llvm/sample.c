/* From counts by address to counts by source line or pseudo-probe. */
#include "analysis/export/llvm/sample.h"

#include <dwarf.h>

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/code/recovery.h"
#include "analysis/export/llvm/contexts/sources.h"
#include "analysis/export/llvm/runs.h"

struct builder {
	struct sample_profile *samples;
	struct program *program;
	struct sample_places places;
	struct function_list functions; /* those with ranges or branches */
	struct function_list unlisted;	/* parts whose places are to appear even if they never ran */
	bool has_calls;			/* from one described function to another */
};

static void builder_clear(struct builder *builder)
{
	function_list_clear(&builder->unlisted);
	function_list_clear(&builder->functions);
	sample_places_clear(&builder->places);
}

static struct sample_node *top_function(struct builder *builder, const char *name)
{
	struct sample_tree *tree = &builder->samples->tree;

	return sample_tree_child(tree, &tree->root, SAMPLE_FUNCTION, (struct sample_place){ 0 }, name);
}

static bool is_from_gcc(const struct debug_info *info, uint64_t vaddr)
{
	Dwarf_Attribute attribute;
	size_t index;

	if (!debug_info_find_cu(info, vaddr, &index))
		return false;

	Dwarf_Die cu = debug_info_cu(info, index);
	return starts_with(dwarf_formstring(dwarf_attr(&cu, DW_AT_producer, &attribute)) ?: "", "GNU C");
}

static void note_compiler(struct builder *builder, const struct function *function)
{
	struct sample_places *places = &builder->places;

	builder->samples->has_gcc_code |= is_from_gcc(places->info, function->vaddr);
	/* The compiler's own functions are declared nowhere, so only a lack in all says something about the flags. */
	if (inline_stacks_at(places->stacks, function->vaddr, &places->frames) && places->frames.items[0].start_line)
		builder->samples->lacks_start_lines = false;
}

/* Notes that `records` ranges or samples lie in the function. */
static void note_records(struct builder *builder, const struct function *function, uint64_t records)
{
	struct sample_profile *samples = builder->samples;
	struct named_function *named = function_names_find(&builder->places.names, function);

	if (!named) {
		if (!layout_is_stub(builder->program->layout, function))
			samples->undescribed = count_add(samples->undescribed, records);
		return;
	}
	if (sample_name_is_ambiguous(named->name))
		return;

	struct sample_node *node = top_function(builder, named->name);
	node->records = count_add(node->records, records);
	if (named->listed)
		return;
	named->listed = true;
	if (samples->by_probes)
		node->checksum =
			pseudo_probes_owner(&builder->places.probes, builder->program->layout, function)->checksum;
	else
		note_compiler(builder, function);
	vec_each(part, &named->parts)
		vec_push(&builder->unlisted, *part);
}

static int count_ranges(struct builder *builder, const struct function *function, const struct counts *ranges,
			uint64_t *kept, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };

	if (flow_graph_decode(builder->program, &graph, err) < 0)
		return err->code;

	CLEANUP(freep) uint64_t *runs = runs_of_ranges(&graph, ranges, !builder->samples->from_ranges, kept);

	for (size_t i = 0; i < graph.instructions.count; i++)
		if (runs[i])
			sample_places_count(&builder->places, &builder->samples->tree, &graph.instructions.items[i],
					    runs[i]);
	return 0;
}

static int list_places(struct builder *builder, const struct function *function, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };

	if (flow_graph_decode(builder->program, &graph, err) < 0)
		return err->code;
	vec_each(instruction, &graph.instructions)
		sample_places_count(&builder->places, &builder->samples->tree, instruction, 0);
	return 0;
}

/* `flow` has the ranges, which are those of `profile` or estimates from its samples. */
static int count_functions(struct builder *builder, const struct profile *profile, const struct profile *flow,
			   struct error *err)
{
	struct sample_profile *samples = builder->samples;
	const struct counts *records = &profile->kinds[profile_best_kind(profile)];

	samples->records = counts_total(records);
	vec_each(function, &builder->functions) {
		const struct counts ranges = counts_in_function(&flow->kinds[COUNT_RANGE], *function);
		const struct counts own = counts_in_function(records, *function);
		uint64_t kept = 0;

		if (!ranges.count)
			continue;
		if (count_ranges(builder, *function, &ranges, &kept, err) < 0)
			return err->code;

		const uint64_t dropped = samples->from_ranges ? counts_total(&own) - kept : 0;
		samples->dropped = count_add(samples->dropped, dropped);
		if (kept)
			note_records(builder, *function, counts_total(&own) - dropped);
	}
	vec_each(function, &builder->unlisted)
		if (list_places(builder, *function, err) < 0)
			return err->code;
	return 0;
}

/* Where the compiler has merged calls from several places into one, that has line 0 and no probe. */
static void note_indirect_calls(struct builder *builder, const struct function *caller, const struct sample_node *line,
				uint64_t count)
{
	struct sample_profile *samples = builder->samples;

	samples->indirect_calls = count_add(samples->indirect_calls, count);
	if (builder->places.by_probes ? !line && function_names_find(&builder->places.names, caller)
				      : line && !vec_last(&builder->places.frames)->line)
		samples->merged_calls = count_add(samples->merged_calls, count);
}

static int count_calls(struct builder *builder, const struct counts *branches, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };
	struct sample_tree *tree = &builder->samples->tree;

	vec_each(branch, branches) {
		CLEANUP(freep) char *callee = function_names_callee(&builder->places.names, branch->to);
		const struct function *caller = layout_find_function(builder->program->layout, branch->from);

		if (!callee)
			continue;
		/* With probes, the first of a function counts its calls. */
		if (!builder->places.by_probes && !sample_name_is_ambiguous(callee)) {
			struct sample_node *node = top_function(builder, callee);

			node->head = count_add(node->head, branch->count);
		}
		if (!caller)
			continue;
		/* They come by source, so each caller is decoded once. */
		if (caller != graph.function) {
			flow_graph_clear(&graph);
			graph = (struct flow_graph){ .function = caller };
			if (flow_graph_decode(builder->program, &graph, err) < 0)
				return err->code;
		}

		const struct instruction *call = flow_graph_find_instruction(&graph, branch->from);
		struct sample_node *line = call ? sample_places_reach_call(&builder->places, tree, branch->from) : NULL;

		builder->has_calls |= call && function_names_find(&builder->places.names, caller);
		if (line)
			sample_tree_add_target(tree, line, callee, branch->count);
		if (call && (call->flow == FLOW_INDIRECT_CALL || call->flow == FLOW_INDIRECT_JUMP))
			note_indirect_calls(builder, caller, line, branch->count);
	}
	return 0;
}

static bool has_counts(const struct sample_tree *tree)
{
	vec_each(function, &tree->root.children)
		if ((*function)->count)
			return true;
	return false;
}

/* Clang keeps the number of a call in its debug location, so a build without -g has none. Nor has AArch64. */
static bool lacks_call_probes(const struct builder *builder)
{
	const struct sample_places *places = &builder->places;

	vec_each(probe, &places->probes.probes)
		if (probe->is_call)
			return false;
	return places->by_probes && builder->has_calls;
}

/* In place of the flat profile, which has shown what is wrong with the build. */
static void count_contexts(struct builder *builder, const struct profile *flow, const struct context_input *input)
{
	CLEANUP(context_counter_clear) struct context_counter counter = { &builder->places, { builder->program } };
	struct sample_profile *samples = builder->samples;

	sample_tree_clear(&samples->tree);
	samples->from_placed =
		samples->from_ranges && samples->by_probes &&
		contexts_from_records(&counter, &input->placed, input->binary_id, &flow->kinds[COUNT_RANGE]);
	if (!samples->from_placed)
		contexts_from_stacks(&counter, &input->stacks, input->binary_id, flow, !samples->from_ranges);
	context_counter_finish(&counter, samples->records, &samples->tree);
}

int sample_profile_build(struct sample_profile *samples, struct program *program, const struct profile *profile,
			 const struct profile *estimate, const struct context_input *contexts, struct error *err)
{
	CLEANUP(builder_clear) struct builder builder = { .samples = samples, .program = program };
	const struct sample_places *places = &builder.places;

	samples->from_ranges = profile->kinds[COUNT_RANGE].count;

	const struct profile *flow = samples->from_ranges ? profile : estimate;
	builder.functions = functions_with_counts(program->layout, flow);
	if (sample_places_open(&builder.places, program, &builder.functions, err) < 0)
		return err->code;
	samples->by_probes = places->by_probes;
	samples->lacks_start_lines = !places->by_probes;
	if (count_functions(&builder, profile, flow, err) < 0 ||
	    count_calls(&builder, &flow->kinds[COUNT_BRANCH], err) < 0)
		return err->code;
	if (contexts)
		count_contexts(&builder, flow, contexts);
	sample_tree_settle(&samples->tree);

	const char *problem = places->stacks ? inline_stacks_problem(places->stacks) : NULL;
	if (!has_counts(&samples->tree) && places->by_probes)
		return error_set(err, -ENODATA,
				 "no count lies at a pseudo-probe; build the code that `profctl top` shows "
				 "with " SAMPLE_PROBE_FLAGS);
	if (!has_counts(&samples->tree))
		return error_set(err, -ENODATA, "no count lies in a function that DWARF describes; %s",
				 problem ?: "build the code that `profctl top` shows with " SAMPLE_LINE_FLAGS);
	samples->dwarf_problem = problem ? xstrdup(problem) : NULL;
	samples->flow_sensitive = places->flow_sensitive;
	samples->has_discriminators = places->has_discriminators;
	samples->has_unique_names = places->has_unique_names;
	samples->lacks_call_probes = lacks_call_probes(&builder);
	return 0;
}

void sample_profile_clear(struct sample_profile *samples)
{
	sample_tree_clear(&samples->tree);
	free(TAKE(samples->dwarf_problem));
}
