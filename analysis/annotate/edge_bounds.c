#include "analysis/annotate/edge_bounds.h"

#include <elf.h>
#include <math.h>

#include "analysis/annotate/block_counts.h"

/* No code runs more instructions in a cycle, and a shorter stretch may retire without ever being sampled. */
#define RETIRE_WIDTH 8
/* Cycles of the slowest multiplication that counts as quick. */
#define MULTIPLY_CYCLES 4
/* A wait is blamed on the slow instruction or on one of so many after it. So is the branch that led to a block. */
#define SKID 2
#define CACHE_LINE_BYTES 64
/* Three standard deviations of the square root of a count of samples. */
#define CHANCE 1.5

struct heat_sum {
	double samples, weight;
};

/* Runs are counted in weight: that which they would gather if each took one cycle. */
struct runs {
	double min, max;
};

/* What a sample says about the instruction that it names. */
enum blame {
	BLAME_NOTHING,	/* the event, such as a cache miss, does not advance with all code that runs */
	BLAME_ANY_WAIT, /* it or one just before took time */
	BLAME_EARLIER,	/* one just before took time: on x86 a timer's interrupt lets the oldest instruction finish */
	BLAME_RUN,	/* instructions are counted, so waiting adds no samples */
};

struct bounding {
	const struct program *program;
	const struct flow_graph *graph;
	struct heat_sum *heat; /* for each instruction */
	enum blame blame;
	double period; /* the longest of the function's samples */
};

static enum blame blame_of(const char *event, uint16_t machine)
{
	if (strcasestr(event, "stall") || strcasestr(event, "branch") || strcasestr(event, "_inst_retired"))
		return BLAME_NOTHING;
	if (starts_with(event, "instructions"))
		return BLAME_RUN;
	if (strstr(event, "-clock") && machine == EM_X86_64)
		return BLAME_EARLIER;
	/* Text imports seldom name their event, and perf's default is time. */
	if (strcasestr(event, "clock") || strcasestr(event, "cycles") || strcasestr(event, "clk_unhalted") ||
	    strcasestr(event, "inst_retired") || streq(event, "unknown"))
		return BLAME_ANY_WAIT;
	return BLAME_NOTHING;
}

/* AT&T syntax writes an absolute address as a bare number. */
static bool names_memory(const char *text)
{
	const char *operands = text + strcspn(text, " \t");

	return strpbrk(operands, "([:") ||
	       (strchr(operands, '%') && (strstr(operands, " 0x") || strstr(operands, "\t0x")));
}

struct cost {
	unsigned cycles; /* the most that integer arithmetic takes; 0 for division, vectors and all else */
	bool in_memory;
};

static struct cost cost_of(const struct bounding *bounding, const struct instruction *instruction)
{
	static const struct {
		const char *prefixes;
		unsigned cycles;
	} kinds[] = {
		{ "imul mul madd msub umul smul shld shrd", MULTIPLY_CYCLES },
		{ "add sub and or xor not neg inc dec cmp test mov shl shr sar rol ror set cmov lea "
		  "eor lsl lsr asr tst cs ubf sbf sxt uxt adrp mvn bic",
		  1 },
	};
	const struct flow_graph *graph = bounding->graph;
	const size_t offset = instruction->vaddr - graph->function->vaddr;

	if (instruction->flow != FLOW_NEXT)
		return (struct cost){ instruction_jumps(instruction) };

	CLEANUP(freep)
	char *text = disassembler_format(bounding->program->disassembler, graph->code.items + offset,
					 graph->code.count - offset, instruction->vaddr, NULL);

	/* Without operands it is a string instruction or `leave`; "mm" is in the names of vector registers. */
	if (!strpbrk(text, "%,") || strstr(text, "mm"))
		return (struct cost){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (const char *word = kinds[i].prefixes; *word; word += strspn(word, " ")) {
			const size_t length = strcspn(word, " ");

			if (strncmp(text, word, length) == 0)
				return (struct cost){ kinds[i].cycles,
						      names_memory(text) && !starts_with(text, "lea") };
			word += length;
		}
	return (struct cost){ 0 };
}

/* Whether a miss in the instruction cache could be blamed on the second of the two. */
static bool enters_cache_line(const struct instruction pair[2])
{
	return (pair[0].vaddr - 1) / CACHE_LINE_BYTES != (pair[1].vaddr + pair[1].size - 1) / CACHE_LINE_BYTES;
}

/*
 * Only samples that no wait can explain show that a block ran often: those after a few instructions that do arithmetic
 * on registers. The most sampled of them is left out too, as an interrupt can come later still.
 */
static double fewest_runs(const struct bounding *bounding, const struct block *block)
{
	const struct instruction *code = &bounding->graph->instructions.items[block->first_instruction];
	const bool is_x86 = bounding->program->layout->machine == EM_X86_64;
	struct heat_sum sum = { 0 }, most = { 0 };
	unsigned before = 0, quick_run = 0;
	double cycles = 0;

	for (uint32_t i = 1; block->samples && i < block->instruction_count; i++) {
		const struct heat_sum *heat = &bounding->heat[block->first_instruction + i];
		const struct cost own = bounding->blame == BLAME_RUN ? (struct cost){ 1 } : cost_of(bounding, &code[i]);
		const bool quick = own.cycles && !own.in_memory;

		if (quick_run >= SKID && (bounding->blame == BLAME_EARLIER ? own.cycles : quick) &&
		    !enters_cache_line(&code[i - 1])) {
			cycles += is_x86 ? before : MAX(before, own.cycles);
			sum.samples += heat->samples;
			sum.weight += heat->weight;
			if (heat->weight > most.weight)
				most = *heat;
		}
		before = own.cycles;
		quick_run = quick ? quick_run + 1 : 0;
	}

	const double samples = sum.samples - most.samples, sure = MAX(sqrt(samples) - CHANCE, 0);

	return sure > 0 ? (sum.weight - most.weight) * sure * sure / samples / (cycles - 1) : 0;
}

/* Adds the heat of the next `length` instructions along every path. False if a path cannot be followed that far. */
static bool add_paths(const struct bounding *bounding, uint32_t position, uint32_t length, unsigned *steps_left,
		      struct heat_sum *sum)
{
	if (position == BLOCK_OUTSIDE || !*steps_left)
		return false;
	--*steps_left;

	const struct flow_graph *graph = bounding->graph;
	const struct block *block = &graph->blocks.items[position];

	for (uint32_t i = 0; i < MIN(length, block->instruction_count); i++) {
		sum->samples += bounding->heat[block->first_instruction + i].samples;
		sum->weight += bounding->heat[block->first_instruction + i].weight;
	}
	if (length <= block->instruction_count)
		return true;
	for (uint32_t i = 0; i < block->edge_count; i++)
		if (!add_paths(bounding, graph->edges.items[block->first_edge + i].to,
			       length - block->instruction_count, steps_left, sum))
			return false;
	return block->edge_count;
}

/* Code cannot run without taking time, whatever else leads to it. */
static double most_runs(const struct bounding *bounding, uint32_t position)
{
	if (position == BLOCK_OUTSIDE)
		return INFINITY;

	const uint32_t length = MAX(bounding->graph->blocks.items[position].instruction_count, RETIRE_WIDTH);
	unsigned steps_left = 4 * RETIRE_WIDTH;
	struct heat_sum sum = { 0 };

	if (!add_paths(bounding, position, length, &steps_left, &sum))
		return INFINITY;

	const double possible = pow(sqrt(sum.samples + 1) + CHANCE, 2);

	return (sum.weight + (possible - sum.samples) * bounding->period) * RETIRE_WIDTH / length;
}

/* Whether blocks may also be entered along edges that the graph lacks: from a split-off part, or an unknown table. */
static bool has_unknown_edges(const struct flow_graph *graph)
{
	if (graph->mapped)
		return graph->mapped->block_count != graph->blocks.count;
	vec_each(edge, &graph->edges)
		if (edge->to == BLOCK_OUTSIDE)
			return true;
	vec_each(instruction, &graph->instructions)
		if (instruction->flow == FLOW_INDIRECT_JUMP)
			return true;
	return false;
}

/* A block's runs are those of an edge only if nothing else leads to it. The caller frees the result. */
static struct runs *bound_runs(const struct bounding *bounding, const double *fewest)
{
	const struct flow_graph *graph = bounding->graph;
	CLEANUP(freep) size_t *entrances = xcalloc(graph->blocks.count, sizeof(*entrances));
	struct runs *runs = xcalloc(graph->edges.count, sizeof(*runs));
	const bool open = has_unknown_edges(graph);

	vec_each(edge, &graph->edges)
		if (edge->to != BLOCK_OUTSIDE)
			entrances[edge->to]++;
	for (size_t i = 0; i < graph->edges.count; i++) {
		const uint32_t to = graph->edges.items[i].to;

		runs[i].max = most_runs(bounding, to);
		if (!open && to && to != BLOCK_OUTSIDE && entrances[to] == 1 && !graph->blocks.items[to].landing_pad)
			runs[i].min = fewest[to];
	}
	return runs;
}

/* The arrays start at the block's first edge. `fewest` is of the block itself. */
static void bound_block(const struct runs *runs, uint32_t count, double fewest, struct probability_bounds *bounds)
{
	double all_min = 0, all_max = 0;

	for (uint32_t i = 0; i < count; i++)
		all_min += runs[i].min;
	for (uint32_t i = 0; i < count; i++) {
		if (isfinite(runs[i].max) && runs[i].max > 0)
			bounds[i].max = runs[i].max / MAX(fewest, runs[i].max + MAX(all_min - runs[i].min, 0));
		all_max += bounds[i].max;
	}
	for (uint32_t i = 0; i < count; i++) {
		/* The block ran more often than all its ways out allow, so its samples are not what they seem. */
		if (all_max < 1)
			bounds[i].max = 1;
		else
			bounds[i].min = MAX(1 - (all_max - bounds[i].max), 0);
	}
}

struct edge_bounds edge_bounds_find(const struct program *program, const struct flow_graph *graph,
				    const struct counts *samples, const char *event)
{
	const struct counts own = counts_in_function(samples, graph->function);
	const enum blame blame = blame_of(event, program->layout->machine);
	struct edge_bounds bounds = { 0 };

	for (size_t i = 0; i < graph->edges.count; i++)
		vec_push(&bounds, { 0, 1 });
	if (!own.count || !bounds.count || blame == BLAME_NOTHING)
		return bounds;

	CLEANUP(freep) struct heat_sum *heat = xcalloc(graph->instructions.count + 1, sizeof(*heat));
	CLEANUP(freep) double *fewest = xcalloc(graph->blocks.count, sizeof(*fewest));
	struct bounding bounding = { program, graph, heat, blame };

	vec_each(sample, &own) {
		const size_t after = vec_upper_bound(&graph->instructions, vaddr, sample->from);

		if (after) {
			heat[after - 1].samples += (double)sample->count;
			heat[after - 1].weight += sample->weight;
		}
		bounding.period = MAX(bounding.period, sample->weight / (double)sample->count);
	}
	for (size_t i = 0; i < graph->blocks.count; i++)
		fewest[i] = fewest_runs(&bounding, &graph->blocks.items[i]);

	CLEANUP(freep) struct runs *runs = bound_runs(&bounding, fewest);

	vec_each(block, &graph->blocks)
		if (block->edge_count > 1)
			bound_block(runs + block->first_edge, block->edge_count, fewest[block - graph->blocks.items],
				    bounds.items + block->first_edge);
	return bounds;
}
