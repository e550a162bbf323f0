#include "analysis/check/code.h"

#include "analysis/annotate/block_counts.h"
#include "analysis/binary/code/flow_graph_build.h"

/* A block is out of balance if it is this busy, and one of its flows is less than half the other. */
#define FLOW_MIN_COUNT 100
#define FLOW_WARNING_PERCENT 5
/* Less than this is usual: stubs of the linker, padding. */
#define UNDECODED_NOTE_PERCENT 1
#define LOCK_PREFIX 0xf0

struct running_sum {
	uint64_t vaddr;
	wide_count sum; /* of the counts up to and at this address */
};

DEFINE_VEC(running_sums, struct running_sum)

struct code_check {
	const struct profile *profile;
	struct offences off_instruction, crossing, undecoded;
	struct running_sums range_starts, range_ends, sources, targets, stack_ends;
	double flow, unbalanced_flow;
	struct {
		uint64_t vaddr;
		double in, out, excess;
	} worst_block;
};

static void code_check_clear(struct code_check *check)
{
	running_sums_clear(&check->range_starts);
	running_sums_clear(&check->range_ends);
	running_sums_clear(&check->sources);
	running_sums_clear(&check->targets);
	running_sums_clear(&check->stack_ends);
}

static struct running_sums sum_by_address(const struct counts *counts, bool by_end)
{
	CLEANUP(counts_clear) struct counts points = { 0 };
	struct running_sums sums = { 0 };
	wide_count sum = 0;

	vec_each(count, counts)
		vec_push(&points, { .from = by_end ? count->to : count->from, .count = count->count });
	counts_normalize(&points);
	vec_each(point, &points) {
		sum += point->count;
		vec_push(&sums, { point->from, sum });
	}
	return sums;
}

static wide_count sum_below(const struct running_sums *sums, uint64_t vaddr)
{
	size_t count = vaddr ? vec_upper_bound(sums, vaddr, vaddr - 1) : 0;

	return count ? sums->items[count - 1].sum : 0;
}

static double sum_within(const struct running_sums *sums, const struct block *block)
{
	return (double)(sum_below(sums, block->vaddr + block->size) - sum_below(sums, block->vaddr));
}

/* How often straight-line code ran on into this address. */
static double falls_into(const struct code_check *check, uint64_t vaddr)
{
	wide_count started = sum_below(&check->range_starts, vaddr), ended = sum_below(&check->range_ends, vaddr);

	return started > ended ? (double)(started - ended) : 0;
}

/*
 * Flow is taken from the records and not from the graph's edges, so that calls, exceptions and longjmp balance like any
 * other branch. Only where a stack ends does a record lack its other half.
 */
static void check_flow(struct code_check *check, const struct block *block)
{
	const double in = falls_into(check, block->vaddr) + sum_within(&check->targets, block);
	const double out = falls_into(check, block->vaddr + block->size) + sum_within(&check->sources, block);
	const double larger = MAX(in, out), excess = larger - MIN(in, out) - sum_within(&check->stack_ends, block);

	check->flow += larger;
	if (larger < FLOW_MIN_COUNT || excess <= larger / 2)
		return;
	check->unbalanced_flow += excess;
	if (excess > check->worst_block.excess)
		check->worst_block = (__typeof__(check->worst_block)){ block->vaddr, in, out, excess };
}

static void report_flow(const struct code_check *check, const struct layout *layout, struct findings *findings)
{
	if (check->unbalanced_flow <= 0)
		return;

	const double percent = 100 * check->unbalanced_flow / check->flow;
	struct finding *finding = findings_add(
		findings, FINDING_FLOW_IMBALANCE, percent >= FLOW_WARNING_PERCENT ? SEVERITY_WARNING : SEVERITY_NOTE,
		"%.3g%% of the flow enters a block without leaving it, or the reverse", percent);

	finding_set_evidence(finding, "inflow is %.0f and outflow %.0f for the block", check->worst_block.in,
			     check->worst_block.out);
	finding_locate(finding, layout, check->worst_block.vaddr);
}

/* Calls are left out, since a recording may have been filtered of them. So is a jump to the very next instruction. */
static bool ends_straight_line(const struct instruction *instruction)
{
	return instruction->flow == FLOW_RETURN || instruction->flow == FLOW_INDIRECT_JUMP ||
	       (instruction->flow == FLOW_JUMP && instruction->target != instruction->vaddr + instruction->size);
}

static void check_ranges(struct code_check *check, const struct flow_graph *graph)
{
	const struct counts ranges = counts_in_function(&check->profile->kinds[COUNT_RANGE], graph->function);
	const struct instruction *all = graph->instructions.items;
	size_t jump = 0; /* the first one from the range's start on */

	vec_each(range, &ranges) {
		while (jump < graph->instructions.count &&
		       (all[jump].vaddr < range->from || !ends_straight_line(&all[jump])))
			jump++;
		offences_add(&check->crossing, range, jump < graph->instructions.count && all[jump].vaddr < range->to);
	}
}

/* glibc skips a lock prefix by jumping into the instruction, which may then be decoded as two. */
static bool is_lock_prefix(const struct flow_graph *graph, uint64_t vaddr)
{
	const struct instruction *instruction = flow_graph_find_instruction(graph, vaddr);

	return instruction && graph->code.items[vaddr - graph->function->vaddr] == LOCK_PREFIX;
}

/* Data amid the code puts a disassembler out of step, and the profile is not to blame for that. */
static bool is_all_code(const struct flow_graph *graph)
{
	vec_each(instruction, &graph->instructions)
		if (instruction->flow == FLOW_INVALID &&
		    !(instruction->size == 1 && is_lock_prefix(graph, instruction->vaddr)))
			return false;
	return graph->instructions.count;
}

static bool starts_instruction(const struct flow_graph *graph, uint64_t vaddr)
{
	return flow_graph_find_instruction(graph, vaddr) || is_lock_prefix(graph, vaddr - 1);
}

static void list_blocks(const struct layout *layout, const struct flow_graph *graph, struct count_list *blocks)
{
	CLEANUP(freep) char *name = layout_function_label(layout, graph->function);

	count_list_begin(blocks, name);
	vec_each(block, &graph->blocks)
		count_list_add_at(blocks, graph->estimated ? block->samples : block->count, block->vaddr);
}

/* `addresses` are those that lie in the function. */
static void check_function(struct code_check *check, struct program *program, const struct function *function,
			   const struct counts *addresses, struct count_list *blocks)
{
	CLEANUP(flow_graph_clear) struct flow_graph graph = { 0 };
	const bool built = flow_graph_build(program, function, &graph, NULL) >= 0;
	const bool decoded = built && is_all_code(&graph);

	vec_each(address, addresses) {
		offences_add(&check->undecoded, address, !decoded);
		if (decoded)
			offences_add(&check->off_instruction, address, !starts_instruction(&graph, address->from));
	}
	if (built) {
		flow_graph_count(&graph, check->profile);
		list_blocks(program->layout, &graph, blocks);
	}
	if (!decoded)
		return;
	check_ranges(check, &graph);
	if (check->range_starts.count && check->sources.count)
		vec_each(block, &graph.blocks)
			check_flow(check, block);
}

static void report_undecoded(const struct offences *undecoded, const struct layout *layout, struct findings *findings)
{
	if (!undecoded->worst.count || 100 * undecoded->broken < UNDECODED_NOTE_PERCENT * undecoded->checked)
		return;

	struct finding *finding = findings_add(findings, FINDING_NOT_CHECKED, SEVERITY_NOTE,
					       "%.3g%% of the addresses were not checked against instructions",
					       100 * undecoded->broken / undecoded->checked);
	finding_set_evidence(finding,
			     "they lie in no known function, or in one that does not disassemble; the hottest is");
	finding_locate(finding, layout, undecoded->worst.from);
}

void check_code(struct program *program, const struct profile *profile, const struct counts *addresses,
		struct count_list *blocks, struct findings *findings)
{
	const struct layout *layout = program->layout;
	CLEANUP(code_check_clear)
	struct code_check check = {
		.profile = profile,
		.range_starts = sum_by_address(&profile->kinds[COUNT_RANGE], false),
		.range_ends = sum_by_address(&profile->kinds[COUNT_RANGE], true),
		.sources = sum_by_address(&profile->kinds[COUNT_BRANCH], false),
		.targets = sum_by_address(&profile->kinds[COUNT_BRANCH], true),
		.stack_ends = sum_by_address(&profile->kinds[COUNT_STACK_END], false),
	};

	for (size_t next = 0; next < addresses->count;) {
		struct count *first = &addresses->items[next];
		const struct function *function = layout_find_function(layout, first->from);
		const size_t count =
			function ? vec_upper_bound(addresses, from, function->vaddr + function->size - 1) - next : 1;

		if (function)
			check_function(&check, program, function, &(struct counts){ first, count }, blocks);
		else
			offences_add(&check.undecoded, first, true);
		next += count;
	}
	offences_report(&check.off_instruction, FINDING_OFF_INSTRUCTION,
			"the addresses lie in the middle of an instruction", layout, findings);
	offences_report(&check.crossing, FINDING_RANGE_CROSSES_JUMP,
			"the straight-line ranges run across an unconditional jump or a return", layout, findings);
	report_flow(&check, layout, findings);
	report_undecoded(&check.undecoded, layout, findings);
}
