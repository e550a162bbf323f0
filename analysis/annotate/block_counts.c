#include "analysis/annotate/block_counts.h"

#include "analysis/binary/code/recovery.h"

#define FITTING_ROUNDS 20
/* A block without samples may still have run. */
#define UNSAMPLED_COUNT 0.25

/* What the records say of one instruction. */
struct visits {
	wide runs;	 /* ranges that cover it */
	wide starts;	 /* those that start at it */
	wide jumps_in;	 /* jumps of this function to it */
	wide calls;	 /* made by it */
	size_t barriers; /* instructions before it that no range can pass */
};

static uint64_t saturate(wide value)
{
	return value < 0 ? 0 : (uint64_t)MIN(value, (wide)COUNT_MAX);
}

static void add_samples(struct flow_graph *graph, const struct counts *samples)
{
	vec_each(sample, samples) {
		struct block *block = flow_graph_find_block(graph, sample->from);

		if (block) {
			block->samples = count_add(block->samples, sample->count);
			block->weight += sample->weight;
		}
	}
}

static void add_ranges(const struct flow_graph *graph, const struct counts *ranges, struct visits *visits)
{
	const size_t count = graph->instructions.count;

	for (size_t i = 0; i < count; i++)
		visits[i + 1].barriers = visits[i].barriers + !instruction_continues(&graph->instructions.items[i]);
	vec_each(range, ranges) {
		const size_t first = instruction_position(graph, range->from);
		const size_t last =
			function_holds(graph->function, range->to) ? instruction_position(graph, range->to) : count;

		/* A range across a jump comes from a gap in the records, as after a signal, or another binary. */
		if (range->to < range->from || visits[first].barriers != visits[last].barriers)
			continue;
		visits[first].starts += range->count;
		visits[first].runs += range->count;
		visits[last + 1].runs -= range->count;
	}
	for (size_t i = 0; i < count; i++)
		visits[i + 1].runs += visits[i].runs;
}

/* A block's edges are sorted by address. */
static struct edge *find_edge(const struct flow_graph *graph, const struct block *block, uint64_t vaddr)
{
	if (!block->edge_count || !graph->edges.items)
		return NULL;

	const struct {
		struct edge *items;
		size_t count;
	} edges = { &graph->edges.items[block->first_edge], block->edge_count };

	return sorted_find(&edges, vaddr, vaddr);
}

/* A branch into the middle of a block has the edge to that block. */
static uint64_t edge_address(const struct flow_graph *graph, uint64_t target)
{
	const struct block *block = flow_graph_find_block(graph, target);

	return block ? block->vaddr : target;
}

struct new_edge {
	uint32_t from;
	struct edge edge;
};

DEFINE_VEC(new_edges, struct new_edge)

static int compare_new_edges(const void *left, const void *right)
{
	const struct new_edge *a = left, *b = right;

	return COMPARE(a->from, b->from) ?: COMPARE(a->edge.vaddr, b->edge.vaddr) ?: COMPARE(a->edge.to, b->edge.to);
}

/* Adds an edge for each target of an indirect jump that has none. */
static void learn_edges(struct flow_graph *graph, const struct counts *branches)
{
	CLEANUP(new_edges_clear) struct new_edges all = { 0 };

	vec_each(branch, branches) {
		const struct instruction *source = flow_graph_find_instruction(graph, branch->from);
		if (!source || source->flow != FLOW_INDIRECT_JUMP)
			continue;

		const struct block *from = flow_graph_find_block(graph, branch->from);
		const struct block *to = flow_graph_find_block(graph, branch->to);
		const struct edge edge = {
			.to = to ? (uint32_t)(to - graph->blocks.items) : BLOCK_OUTSIDE,
			.to_id = to ? to->id : UINT32_MAX,
			.vaddr = edge_address(graph, branch->to),
		};

		if (from && !find_edge(graph, from, edge.vaddr))
			vec_push(&all, { (uint32_t)(from - graph->blocks.items), edge });
	}
	if (!all.count)
		return;
	for (uint32_t i = 0; i < graph->blocks.count; i++) {
		struct block *block = &graph->blocks.items[i];

		for (uint32_t e = 0; e < block->edge_count; e++)
			vec_push(&all, { i, graph->edges.items[block->first_edge + e] });
		block->first_edge = block->edge_count = 0;
	}
	vec_sort(&all, compare_new_edges);
	graph->edges.count = 0;
	vec_each(each, &all) {
		struct block *block = &graph->blocks.items[each->from];

		if (each > all.items && compare_new_edges(each - 1, each) == 0)
			continue;
		if (!block->edge_count++)
			block->first_edge = (uint32_t)graph->edges.count;
		vec_push(&graph->edges, each->edge);
	}
}

static void add_branches(struct flow_graph *graph, const struct counts *branches, struct visits *visits)
{
	vec_each(branch, branches) {
		const struct instruction *source = flow_graph_find_instruction(graph, branch->from);
		const struct block *block = flow_graph_find_block(graph, branch->from);

		if (!source || !block)
			continue;
		if (instruction_is_call(source))
			visits[source - graph->instructions.items].calls += branch->count;
		if (source->flow != FLOW_INDIRECT_JUMP && !(instruction_jumps(source) && source->target == branch->to))
			continue;
		if (function_holds(graph->function, branch->to))
			visits[instruction_position(graph, branch->to)].jumps_in += branch->count;

		/* Inline assembly that jumps within a block of the map does not run the block again. */
		if (graph->mapped && branch->to > block->vaddr && branch->to - block->vaddr < block->size)
			continue;

		struct edge *edge = find_edge(graph, block, edge_address(graph, branch->to));
		if (edge) {
			edge->count = count_add(edge->count, branch->count);
			edge->mispredicts = count_add(edge->mispredicts, branch->mispredicts);
		}
	}
}

static uint64_t count_runs(const struct flow_graph *graph, const struct visits *visits, const struct block *block)
{
	/* Offset 0 stands for "no landing pad", so one that would be first in its section begins with a no-op. */
	const bool skip = block->landing_pad && block->instruction_count > 1 &&
			  graph->instructions.items[block->first_instruction].padding;

	return saturate(visits[block->first_instruction + skip].runs);
}

/* How often control went on from the instruction to the next. */
static uint64_t count_onward(const struct flow_graph *graph, const struct visits *visits, size_t at)
{
	const struct visits *next = &visits[at + 1];
	const wide straight = next->runs - next->starts;

	if (!instruction_is_call(&graph->instructions.items[at]))
		return saturate(straight);
	/* A return starts a range, as a jump does. Not every call returns. */
	return saturate(straight + MAX(0, MIN(visits[at].calls, next->starts - next->jumps_in)));
}

static void pass_to_empty_block(struct flow_graph *graph, const struct edge *edge)
{
	struct block *to = edge->to == BLOCK_OUTSIDE ? NULL : &graph->blocks.items[edge->to];

	if (to && !to->size)
		to->count = count_add(to->count, edge->count);
}

static void measure(struct flow_graph *graph, const struct profile *profile)
{
	const struct counts ranges = counts_in_function(&profile->kinds[COUNT_RANGE], graph->function);
	const struct counts branches = counts_in_function(&profile->kinds[COUNT_BRANCH], graph->function);
	CLEANUP(freep) struct visits *visits = xcalloc(graph->instructions.count + 2, sizeof(*visits));

	add_ranges(graph, &ranges, visits);
	learn_edges(graph, &branches);
	add_branches(graph, &branches, visits);

	/* An empty block runs as often as edges lead to it. Those that fall through come from earlier blocks. */
	vec_each(edge, &graph->edges)
		pass_to_empty_block(graph, edge);
	vec_each(block, &graph->blocks) {
		if (block->size)
			block->count = count_runs(graph, visits, block);
		for (uint32_t i = 0; i < block->edge_count; i++) {
			struct edge *edge = &graph->edges.items[block->first_edge + i], fallen = *edge;

			if (!edge->falls_through)
				continue;
			fallen.count = block->size
					       ? count_onward(graph, visits,
							      block->first_instruction + block->instruction_count - 1)
					       : block->count;
			pass_to_empty_block(graph, &fallen);
			edge->count = count_add(edge->count, fallen.count);
		}
	}
}

static double smoothed(const struct block *block)
{
	return block->samples ? (double)block->samples * ESTIMATE_INSTRUCTIONS / block->instruction_count
			      : UNSAMPLED_COUNT;
}

/* Scales the edges that enter each block to its count. The first block is also entered by calls. */
static void fit_inflow(const struct flow_graph *graph, double *flows, double *sums)
{
	memset(sums, 0, graph->blocks.count * sizeof(*sums));
	for (size_t i = 0; i < graph->edges.count; i++)
		if (graph->edges.items[i].to != BLOCK_OUTSIDE)
			sums[graph->edges.items[i].to] += flows[i];
	for (size_t i = 0; i < graph->edges.count; i++) {
		const uint32_t to = graph->edges.items[i].to;

		if (to == BLOCK_OUTSIDE || !graph->blocks.items[to].size || sums[to] <= 0)
			continue;

		const double scale = smoothed(&graph->blocks.items[to]) / sums[to];
		flows[i] *= to ? scale : MIN(scale, 1);
	}
}

static void fit_outflow(const struct flow_graph *graph, double *flows)
{
	vec_each(block, &graph->blocks) {
		double *own = flows + block->first_edge, sum = 0;

		for (uint32_t i = 0; i < block->edge_count; i++)
			sum += own[i];
		for (uint32_t i = 0; i < block->edge_count && sum > 0; i++)
			own[i] = own[i] / sum * smoothed(block);
	}
}

/* Iterative proportional fitting: the edges are scaled in turn to what enters and to what leaves each block. */
static void estimate(struct flow_graph *graph)
{
	CLEANUP(freep) double *flows = xcalloc(graph->edges.count + 1, sizeof(*flows));
	CLEANUP(freep) double *sums = xcalloc(graph->blocks.count, sizeof(*sums));

	for (size_t i = 0; i < graph->edges.count; i++)
		flows[i] = 1;
	for (int round = 0; round < FITTING_ROUNDS; round++) {
		fit_inflow(graph, flows, sums);
		fit_outflow(graph, flows);
	}
	vec_each(block, &graph->blocks) {
		if (!block->samples)
			continue;
		block->count =
			saturate(((wide)block->samples * ESTIMATE_INSTRUCTIONS - 1) / block->instruction_count + 1);

		/* Rounding the running sum makes the edges add up to the block. */
		double share = 0;
		uint64_t given = 0;
		for (uint32_t i = block->first_edge; i < block->first_edge + block->edge_count; i++) {
			share += flows[i] / smoothed(block);

			const uint64_t due = MIN(saturate((wide)(share * (double)block->count + 0.5)), block->count);
			graph->edges.items[i].count = due - given;
			given = due;
		}
	}
}

void flow_graph_count(struct flow_graph *graph, const struct profile *profile)
{
	const struct counts samples = counts_in_function(&profile->kinds[COUNT_IP], graph->function);

	vec_each(block, &graph->blocks) {
		block->count = block->samples = 0;
		block->weight = 0;
	}
	vec_each(edge, &graph->edges)
		edge->count = edge->mispredicts = 0;
	add_samples(graph, &samples);
	graph->estimated = !profile->kinds[COUNT_RANGE].count;
	if (!graph->estimated)
		measure(graph, profile);
	else if (samples.count)
		estimate(graph);
}

static void note_function(const struct layout *layout, uint64_t vaddr, const struct function **last, bool *noted)
{
	if (!*last || !function_holds(*last, vaddr))
		*last = layout_find_function(layout, vaddr);
	if (*last)
		noted[*last - layout->functions.items] = true;
}

struct function_list functions_with_counts(const struct layout *layout, const struct profile *profile)
{
	CLEANUP(freep) bool *noted = xcalloc(layout->functions.count + 1, sizeof(*noted));
	const struct function *last = NULL;
	struct function_list list = { 0 };

	for (int kind = 0; kind < COUNT_KINDS; kind++)
		vec_each(count, &profile->kinds[kind])
			note_function(layout, count->from, &last, noted);
	vec_each(branch, &profile->kinds[COUNT_BRANCH])
		note_function(layout, branch->to, &last, noted);
	for (size_t i = 0; i < layout->functions.count; i++)
		if (noted[i])
			vec_push(&list, &layout->functions.items[i]);
	return list;
}
