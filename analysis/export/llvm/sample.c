/* From counts by address to counts by source line. */
#include <dwarf.h>

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/binary/code/recovery.h"
#include "analysis/binary/elf/internal.h"
#include "analysis/export/llvm/names.h"
#include "analysis/export/llvm/sample.h"

#define GOOD_FLAGS "-g -fdebug-info-for-profiling"

struct builder {
	struct sample_profile *samples;
	struct program *program;
	struct debug_info *info;
	struct inline_stacks *stacks;
	struct function_names names;
	struct source_frames frames;
	struct function_list unlisted; /* parts whose lines are to appear even if they never ran */
};

static void builder_clear(struct builder *builder)
{
	function_list_clear(&builder->unlisted);
	source_frames_clear(&builder->frames);
	function_names_clear(&builder->names);
	inline_stacks_free(builder->stacks);
	debug_info_free(builder->info);
}

/* Clang packs several numbers into a discriminator, each in 1, 7 or 14 bits. This takes off the lowest. */
static uint16_t take_component(uint32_t *packed)
{
	const uint32_t bits = *packed;

	*packed >>= bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
	if (bits & 1)
		return 0;
	return (uint16_t)((bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0));
}

static struct sample_place place_of(const struct source_frame *frame)
{
	uint32_t packed = frame->discriminator;

	return (struct sample_place){ (uint16_t)(frame->line - frame->start_line), take_component(&packed) };
}

/* How many rounds of the source's loop one run of an unrolled or vectorized instruction stands for. */
static uint64_t duplication_of(const struct source_frame *frame)
{
	uint32_t packed = frame->discriminator;

	take_component(&packed);
	return take_component(&packed) ?: 1;
}

/* Every file has its own function of such a name, so the counts of one would be applied to all. */
static bool is_ambiguous(const char *name)
{
	return starts_with(name, "__cxx_global_var_init") || starts_with(name, "__tls_init");
}

static struct sample_node *top_function(struct builder *builder, const char *name)
{
	struct sample_tree *tree = &builder->samples->tree;

	return sample_tree_child(tree, &tree->root, SAMPLE_FUNCTION, (struct sample_place){ 0 }, name);
}

/* The line of an instruction, or NULL. Adds `bytes` to each function around it, and leaves those in `frames`. */
static struct sample_node *reach_line(struct builder *builder, uint64_t vaddr, uint64_t bytes)
{
	struct sample_profile *samples = builder->samples;
	struct source_frames *frames = &builder->frames;
	struct sample_node *node = &samples->tree.root;
	struct sample_place place = { 0 };
	size_t depth = 0;

	if (!inline_stacks_at(builder->stacks, vaddr, frames))
		return NULL;
	for (; depth < frames->count && *frames->items[depth].name; depth++) {
		const struct source_frame *frame = &frames->items[depth];

		if (is_ambiguous(frame->name))
			return NULL;
		node = sample_tree_child(&samples->tree, node, SAMPLE_FUNCTION, place, frame->name);
		node->count = count_add(node->count, bytes);
		if (!depth && !node->function) {
			node->function = layout_find_function(builder->program->layout, vaddr);
			samples->has_unique_names |= strstr(frame->name, ".__uniq.") != NULL;
		}
		place = place_of(frame);
		samples->has_discriminators |= frame->discriminator != 0;
	}
	frames->count = depth;
	return depth ? sample_tree_child(&samples->tree, node, SAMPLE_LINE, place, "") : NULL;
}

static void count_instruction(struct builder *builder, const struct instruction *instruction, uint64_t runs)
{
	struct sample_node *line = reach_line(builder, instruction->vaddr, count_multiply(runs, instruction->size));

	if (line)
		line->count = MAX(line->count, count_multiply(runs, duplication_of(vec_last(&builder->frames))));
}

static void count_entry(struct builder *builder, const char *callee, uint64_t count)
{
	if (is_ambiguous(callee))
		return;

	struct sample_node *node = top_function(builder, callee);
	node->head = count_add(node->head, count);
}

static void count_target(struct builder *builder, uint64_t from, const char *callee, uint64_t count)
{
	struct sample_node *line = reach_line(builder, from, 0);

	if (!line)
		return;

	struct sample_node *target =
		sample_tree_child(&builder->samples->tree, line, SAMPLE_TARGET, (struct sample_place){ 0 }, callee);
	target->count = count_add(target->count, count);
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

/* Notes that `records` ranges or samples lie in the function. */
static void note_records(struct builder *builder, const struct function *function, uint64_t records)
{
	struct sample_profile *samples = builder->samples;
	struct named_function *named = function_names_find(&builder->names, function);

	if (!named) {
		if (!layout_is_stub(builder->program->layout, function))
			samples->undescribed = count_add(samples->undescribed, records);
		return;
	}
	if (is_ambiguous(named->name))
		return;

	struct sample_node *node = top_function(builder, named->name);
	node->records = count_add(node->records, records);
	if (named->listed)
		return;
	named->listed = true;
	samples->has_gcc_code |= is_from_gcc(builder->info, function->vaddr);
	/* The compiler's own functions are declared nowhere, so only a lack in all says something about the flags. */
	if (inline_stacks_at(builder->stacks, function->vaddr, &builder->frames) && builder->frames.items[0].start_line)
		samples->lacks_start_lines = false;
	vec_each(part, &named->parts)
		vec_push(&builder->unlisted, *part);
}

/* Whether a range can run across it, as it makes no taken branch. llvm-profgen lets an indirect jump pass. */
static bool can_be_passed(const struct instruction *instruction)
{
	return !instruction_is_call(instruction) && instruction->flow != FLOW_JUMP && instruction->flow != FLOW_RETURN;
}

struct sums {
	wide change;	 /* in the count, from the instruction before */
	size_t barriers; /* earlier instructions that no range can pass */
};

static int count_ranges(struct builder *builder, const struct function *function, const struct counts *ranges,
			uint64_t *kept, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };

	if (flow_graph_decode(builder->program, &graph, err) < 0)
		return err->code;

	const struct instruction *code = graph.instructions.items;
	CLEANUP(freep) struct sums *sums = xcalloc(graph.instructions.count + 1, sizeof(*sums));

	for (size_t i = 0; i < graph.instructions.count; i++)
		sums[i + 1].barriers = sums[i].barriers + !can_be_passed(&code[i]);
	vec_each(range, ranges) {
		const struct instruction *first = flow_graph_find_instruction(&graph, range->from);
		const struct instruction *last = flow_graph_find_instruction(&graph, range->to);

		if (!first || !last || last < first || sums[first - code].barriers != sums[last - code].barriers)
			continue;
		sums[first - code].change += range->count;
		sums[last - code + 1].change -= range->count;
		*kept = count_add(*kept, range->count);
	}

	wide runs = 0;
	for (size_t i = 0; i < graph.instructions.count; i++) {
		runs += sums[i].change;
		if (runs)
			count_instruction(builder, &code[i], (uint64_t)MIN(runs, (wide)COUNT_MAX));
	}
	return 0;
}

/* A block's instructions all run equally often, whichever of them the samples hit. */
static int count_samples(struct builder *builder, const struct function *function, const struct profile *profile,
			 uint64_t *kept, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

	if (flow_graph_build(builder->program, function, &graph, err) < 0)
		return err->code;
	flow_graph_count(&graph, profile);
	vec_each(block, &graph.blocks) {
		if (!block->samples || !block->instruction_count)
			continue;

		const uint64_t runs =
			(count_multiply(block->samples, SAMPLE_IP_SCALE) - 1) / block->instruction_count + 1;
		CLEANUP(freep) char *entered = function_names_callee(&builder->names, block->vaddr);

		*kept = count_add(*kept, block->samples);
		if (entered)
			count_entry(builder, entered, runs);
		for (uint32_t i = 0; i < block->instruction_count; i++)
			count_instruction(builder, &graph.instructions.items[block->first_instruction + i], runs);
	}
	return 0;
}

/* To clang a line with 0 is cold, and one that is absent is unknown. */
static int list_lines(struct builder *builder, const struct function *function, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { .function = function };

	if (flow_graph_decode(builder->program, &graph, err) < 0)
		return err->code;
	vec_each(instruction, &graph.instructions)
		reach_line(builder, instruction->vaddr, 0);
	return 0;
}

static int count_functions(struct builder *builder, const struct profile *profile, struct error *err)
{
	struct sample_profile *samples = builder->samples;
	const struct counts *all = &profile->kinds[samples->from_ranges ? COUNT_RANGE : COUNT_IP];
	CLEANUP(function_list_clear)
	struct function_list functions = functions_with_counts(builder->program->layout, profile);

	samples->records = counts_total(all);
	vec_each(function, &functions) {
		const struct counts own = counts_in_function(all, *function);
		uint64_t kept = 0;

		if (!own.count)
			continue;
		if ((samples->from_ranges ? count_ranges(builder, *function, &own, &kept, err)
					  : count_samples(builder, *function, profile, &kept, err)) < 0)
			return err->code;
		samples->dropped = count_add(samples->dropped, counts_total(&own) - kept);
		if (kept)
			note_records(builder, *function, kept);
	}
	vec_each(function, &builder->unlisted)
		if (list_lines(builder, *function, err) < 0)
			return err->code;
	return 0;
}

static int count_calls(struct builder *builder, const struct counts *branches, struct error *err)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };

	vec_each(branch, branches) {
		CLEANUP(freep) char *callee = function_names_callee(&builder->names, branch->to);
		const struct function *caller = layout_find_function(builder->program->layout, branch->from);

		if (!callee)
			continue;
		count_entry(builder, callee, branch->count);
		if (!caller)
			continue;
		/* They come by source, so each caller is decoded once. */
		if (caller != graph.function) {
			flow_graph_clear(&graph);
			graph = (struct flow_graph){ .function = caller };
			if (flow_graph_decode(builder->program, &graph, err) < 0)
				return err->code;
		}
		if (flow_graph_find_instruction(&graph, branch->from))
			count_target(builder, branch->from, callee, branch->count);
	}
	return 0;
}

static void find_flow_sensitive_mark(const struct elf_symbol *symbol, void *found)
{
	*(bool *)found |= streq(symbol->name, "__llvm_fs_discriminator__");
}

static int check_encoding(struct elf_file *file, struct error *err)
{
	bool flow_sensitive = false;

	if (elf_find_section(file->elf, ".pseudo_probe", NULL) || elf_find_section(file->debug, ".pseudo_probe", NULL))
		return error_set(err, -ENOTSUP,
				 "the binary has pseudo-probes, which profd cannot make a sample profile from; "
				 "build it without -fpseudo-probe-for-profiling");
	elf_file_walk_symbols(file, find_flow_sensitive_mark, &flow_sensitive);
	if (flow_sensitive)
		return error_set(
			err, -ENOTSUP,
			"the binary has flow-sensitive discriminators, which profd cannot make a sample profile "
			"from; build it without -mllvm -enable-fs-discriminator");
	return 0;
}

static bool has_counts(const struct sample_tree *tree)
{
	vec_each(function, &tree->root.children)
		if ((*function)->count)
			return true;
	return false;
}

int sample_profile_build(struct sample_profile *samples, struct program *program, const struct profile *profile,
			 struct error *err)
{
	CLEANUP(builder_clear) struct builder builder = { .samples = samples, .program = program };

	if (check_encoding(program->file, err) < 0)
		return err->code;
	builder.info = debug_info_open(program->file);
	if (!builder.info)
		return error_set(err, -ENODATA,
				 "a sample profile needs DWARF, and the binary has none; install its debug file, name "
				 "the unstripped file with --binary, or build it with " GOOD_FLAGS);
	builder.stacks = inline_stacks_new(builder.info);
	function_names_init(&builder.names, program->layout, builder.stacks);
	samples->from_ranges = profile->kinds[COUNT_RANGE].count;
	samples->lacks_start_lines = true;
	if (count_functions(&builder, profile, err) < 0)
		return err->code;
	if (samples->from_ranges && count_calls(&builder, &profile->kinds[COUNT_BRANCH], err) < 0)
		return err->code;
	sample_tree_settle(&samples->tree);

	const char *problem = inline_stacks_problem(builder.stacks);
	if (!has_counts(&samples->tree))
		return error_set(err, -ENODATA, "no count lies in a function that DWARF describes; %s",
				 problem ?: "build the code that `profctl top` shows with " GOOD_FLAGS);
	samples->dwarf_problem = problem ? xstrdup(problem) : NULL;
	return 0;
}

void sample_profile_clear(struct sample_profile *samples)
{
	sample_tree_clear(&samples->tree);
	free(TAKE(samples->dwarf_problem));
}
