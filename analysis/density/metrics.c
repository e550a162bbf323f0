/* The ways to give one function a density and a weight. */
#include <elf.h>

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"
#include "analysis/density/density.h"
#include "analysis/export/llvm/sample.h"
#include "analysis/flow/estimate.h"
#include "common/base/text/text.h"

/* One stack of branch records can leave all of its ranges in one function. */
#define RANGES_PER_SIGHTING 32

static int measure_graphs(struct program *program, const struct profile *profile,
			  void (*rate)(const struct program *, struct flow_graph *, const struct profile *,
				       struct density_row *),
			  struct density_rows *rows, struct error *err)
{
	CLEANUP(function_list_clear) struct function_list functions = functions_with_counts(program->layout, profile);
	enum count_kind source = profile_best_kind(profile);

	vec_each(function, &functions) {
		CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };
		struct counts own = counts_in_function(&profile->kinds[source], *function);
		struct density_row row = { .function = *function, .sightings = (double)counts_total(&own) };

		if (layout_is_stub(program->layout, *function))
			continue;
		if (flow_graph_build(program, *function, &graph, err) < 0)
			return err->code;
		if (source == COUNT_RANGE)
			row.sightings /= RANGES_PER_SIGHTING;
		rate(program, &graph, profile, &row);
		/* To BOLT, a function that is one jump executes no bytes, however many samples there are. */
		if (row.density > 0)
			vec_push(rows, row);
	}
	return 0;
}

/* With IP samples, a block's count is the samples in it: estimates of how often it ran have no absolute scale. */
static void rate_blocks(const struct program *program, struct flow_graph *graph, const struct profile *profile,
			struct density_row *row)
{
	bool from_ranges = profile_best_kind(profile) == COUNT_RANGE;

	flow_graph_count(graph, profile);
	vec_each(block, &graph->blocks)
		row->weight += (double)(from_ranges ? block->count : block->samples);
	row->density = row->weight / (double)MAX(graph->blocks.count, 1);
}

static int measure_blocks(struct program *program, const struct profile *profile, struct density_rows *rows,
			  struct error *err)
{
	return measure_graphs(program, profile, rate_blocks, rows, err);
}

struct block_start {
	uint64_t vaddr;
	size_t gaps; /* how many blocks up to this one cannot be reached from the block before */
};

DEFINE_VEC(block_starts, struct block_start)

static bool ends_block(enum flow flow)
{
	return flow == FLOW_BRANCH || flow == FLOW_JUMP || flow == FLOW_INDIRECT_JUMP || flow == FLOW_RETURN;
}

/* A conditional branch and the jump after it, neither of them a tail call. */
static bool is_two_way(const struct function *function, const struct instruction pair[2])
{
	return pair[0].flow == FLOW_BRANCH && pair[1].flow == FLOW_JUMP &&
	       pair[0].target - function->vaddr < function->size && pair[1].target - function->vaddr < function->size;
}

/* Whether BOLT has an edge from the block that ends before instruction `next` to the one that starts there. */
static bool leads_to_next(const struct flow_graph *graph, size_t next)
{
	const struct instruction *code = graph->instructions.items;
	size_t last = next - 1, first = next;

	while (last && code[last].padding)
		last--;
	while (first + 1 < graph->instructions.count && code[first].padding)
		first++;
	if (!ends_block(code[last].flow) || code[last].flow == FLOW_BRANCH)
		return true;
	if (code[last].flow == FLOW_INDIRECT_JUMP) {
		const struct block *block = flow_graph_find_block(graph, code[last].vaddr);

		for (uint32_t i = 0; block && i < block->edge_count; i++)
			if (graph->edges.items[block->first_edge + i].vaddr == code[first].vaddr)
				return true;
	}
	return code[last].flow == FLOW_JUMP &&
	       (code[last].target == code[first].vaddr ||
		(last && is_two_way(graph->function, &code[last - 1]) && code[last - 1].target == code[first].vaddr));
}

static void mark_target(const struct flow_graph *graph, uint64_t vaddr, bool *is_target)
{
	const struct instruction *target = flow_graph_find_instruction(graph, vaddr);

	if (target)
		is_target[target - graph->instructions.items] = true;
}

/*
 * Where BOLT's blocks start, and last where the function ends. Unlike the compiler's they cover padding, and a jump
 * that only the conditional branch before it leads to shares that one's block.
 */
static struct block_starts find_bolt_blocks(const struct flow_graph *graph)
{
	const struct instruction *code = graph->instructions.items;
	CLEANUP(freep) bool *is_target = xcalloc(graph->instructions.count + 1, sizeof(*is_target));
	struct block_starts starts = { 0 };
	size_t gaps = 0;

	vec_each(instruction, &graph->instructions)
		if (instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP)
			mark_target(graph, instruction->target, is_target);
	vec_each(block, &graph->blocks)
		if (block->instruction_count &&
		    code[block->first_instruction + block->instruction_count - 1].flow == FLOW_INDIRECT_JUMP)
			for (uint32_t i = 0; i < block->edge_count; i++)
				mark_target(graph, graph->edges.items[block->first_edge + i].vaddr, is_target);

	vec_push(&starts, (struct block_start){ graph->function->vaddr });
	for (size_t i = 1; i < graph->instructions.count; i++)
		if (is_target[i] || (ends_block(code[i - 1].flow) && !is_two_way(graph->function, &code[i - 1])))
			vec_push(&starts, (struct block_start){ code[i].vaddr, gaps += !leads_to_next(graph, i) });
	vec_push(&starts, (struct block_start){ graph->function->vaddr + graph->function->size });
	return starts;
}

static double bolt_bytes_of_samples(const struct flow_graph *graph, const struct block_starts *starts,
				    const struct profile *profile, double *weight)
{
	struct counts samples = counts_in_function(&profile->kinds[COUNT_IP], graph->function);
	double bytes = 0;

	vec_each(sample, &samples) {
		const struct block_start *next = &starts->items[vec_upper_bound(starts, vaddr, sample->from)];

		bytes += (double)sample->count * (double)(next->vaddr - next[-1].vaddr);
		*weight += (double)sample->count;
	}
	return bytes;
}

/*
 * perf2bolt adds up the lengths of all ranges within a function before it looks at the code, so one that runs backwards
 * takes bytes away. A range at odds with the code then gives no edges.
 */
static double bolt_bytes_of_kind(const struct function *function, const struct block_starts *starts,
				 const struct counts *all, double *weight)
{
	struct counts ranges = counts_in_function(all, function);
	double bytes = 0;

	vec_each(range, &ranges) {
		if (range->to - function->vaddr >= function->size)
			continue;

		const size_t first = vec_upper_bound(starts, vaddr, range->from) - 1;
		const size_t last = vec_upper_bound(starts, vaddr, range->to) - 1;

		bytes += (double)range->count * (double)(int64_t)(range->to - range->from);
		if (first < last && starts->items[first].gaps == starts->items[last].gaps)
			*weight += (double)range->count * (double)(last - first);
	}
	return bytes;
}

/* The weight is that of the edges in BOLT's own profile: taken branches but for returns, and falls into a block. */
static double bolt_bytes_of_ranges(const struct flow_graph *graph, const struct block_starts *starts,
				   const struct profile *profile, double *weight)
{
	struct counts branches = counts_in_function(&profile->kinds[COUNT_BRANCH], graph->function);
	const double bytes = bolt_bytes_of_kind(graph->function, starts, &profile->kinds[COUNT_RANGE], weight) +
			     bolt_bytes_of_kind(graph->function, starts, &profile->kinds[COUNT_FALSE_RANGE], weight);

	vec_each(branch, &branches) {
		const struct instruction *source = flow_graph_find_instruction(graph, branch->from);

		if (!source || source->flow != FLOW_RETURN)
			*weight += (double)branch->count;
	}
	return bytes;
}

/* movslq (%base,%index,4), %register */
static bool loads_table_entry(const struct flow_graph *graph, const struct instruction *instruction)
{
	const uint8_t *code = graph->code.items + (instruction->vaddr - graph->function->vaddr);

	return instruction->size >= 4 && (code[0] & 0xf8) == 0x48 && code[1] == 0x63 && (code[2] & 7) == 4 &&
	       code[3] >> 6 == 2;
}

/*
 * On x86-64 BOLT follows a position-independent jump table only if the table's address is taken in the block that
 * jumps, and compilers hoist that out of loops. BOLT cannot optimize such a function, and leaves it out of the figure.
 */
static bool has_hoisted_jump_table(const struct flow_graph *graph, const struct block_starts *starts)
{
	const struct block_start *next = starts->items;
	bool has_address = false, has_entry = false;

	vec_each(instruction, &graph->instructions) {
		if (instruction->vaddr == next->vaddr) {
			has_address = has_entry = false;
			next++;
		}
		if (instruction->flow == FLOW_INDIRECT_JUMP && has_entry && !has_address)
			return true;
		has_address |= instruction->flow == FLOW_NEXT && instruction->target;
		has_entry |= loads_table_entry(graph, instruction);
	}
	return false;
}

bool density_bolt_skips(const struct program *program, const struct flow_graph *graph)
{
	CLEANUP(block_starts_clear) struct block_starts starts = find_bolt_blocks(graph);

	return program->layout->machine == EM_X86_64 && has_hoisted_jump_table(graph, &starts);
}

static void rate_bolt(const struct program *program, struct flow_graph *graph, const struct profile *profile,
		      struct density_row *row)
{
	CLEANUP(block_starts_clear) struct block_starts starts = find_bolt_blocks(graph);

	if (program->layout->machine == EM_X86_64 && has_hoisted_jump_table(graph, &starts))
		return;

	double bytes = profile_best_kind(profile) == COUNT_RANGE
			       ? bolt_bytes_of_ranges(graph, &starts, profile, &row->weight)
			       : bolt_bytes_of_samples(graph, &starts, profile, &row->weight);

	row->density = bytes / graph->function->size;
}

static int measure_bolt(struct program *program, const struct profile *profile, struct density_rows *rows,
			struct error *err)
{
	return measure_graphs(program, profile, rate_bolt, rows, err);
}

/* Estimates add no knowledge, but only they have the calls by which counts are shared out among contexts. */
static int spread_samples(struct program *program, const struct profile *profile, const struct context_input *contexts,
			  struct profile *ret, struct error *err)
{
	if (!contexts)
		return flow_spread(program, profile, ret, err);

	CLEANUP(counts_clear)
	struct counts edges = call_edges_of(&contexts->stacks, contexts->binary_id, program->layout);
	return flow_estimate(program, &profile->kinds[COUNT_IP], &edges, ret, err);
}

static int measure_samples(struct program *program, const struct profile *profile, const struct context_input *contexts,
			   struct density_rows *rows, struct error *err)
{
	CLEANUP(sample_profile_clear) struct sample_profile samples = { 0 };
	CLEANUP(profile_clear) struct profile spread = { 0 };

	if ((profile_best_kind(profile) == COUNT_IP && spread_samples(program, profile, contexts, &spread, err) < 0) ||
	    sample_profile_build(&samples, program, profile, &spread, contexts, err) < 0)
		return err->code;
	vec_each(node, &samples.tree.root.children) {
		const struct sample_body body = sample_node_body(*node);
		/* Scaling adds no knowledge. */
		const double weight = body.count / (samples.from_ranges ? 1 : FLOW_SCALE);
		const double sightings = (double)(*node)->records / (samples.from_ranges ? RANGES_PER_SIGHTING : 1);

		if (weight > 0 && (*node)->function)
			vec_push(rows, { (*node)->function, weight / (double)body.lines, weight, sightings });
	}
	return 0;
}

static int measure_llvm(struct program *program, const struct profile *profile, struct density_rows *rows,
			struct error *err)
{
	return measure_samples(program, profile, NULL, rows, err);
}

int density_measure(const struct density_metric *metric, struct program *program, const struct profile *profile,
		    const struct context_input *contexts, struct density_rows *rows, struct error *err)
{
	return contexts ? measure_samples(program, profile, contexts, rows, err)
			: metric->measure(program, profile, rows, err);
}

static const struct density_metric metrics[] = {
	{ "blocks", 50, measure_blocks },
	{ "bolt", 60, measure_bolt },
	{ "llvm", 50, measure_llvm },
};

int density_metric_find(const char *name, const struct density_metric **ret, struct error *err)
{
	CLEANUP(freep) char *choices = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		if (!name || streq(name, metrics[i].name)) {
			*ret = &metrics[i];
			return 0;
		}
		text_append(&choices, "%s%s", i ? ", " : "", metrics[i].name);
	}
	return error_set(err, -EUSAGE, "there is no metric '%.100s'; --metric takes one of: %s", name, choices);
}
