#include "analysis/export/llvm/runs.h"

#include "analysis/annotate/block_counts.h"

struct sums {
	wide change;	 /* in the count, from the instruction before */
	size_t barriers; /* earlier instructions that no range can pass */
};

uint64_t *runs_of_ranges(const struct flow_graph *graph, const struct counts *ranges, bool estimated, uint64_t *kept)
{
	const struct instruction *code = graph->instructions.items;
	CLEANUP(freep) struct sums *sums = xcalloc(graph->instructions.count + 1, sizeof(*sums));
	uint64_t *runs = xcalloc(graph->instructions.count + 1, sizeof(*runs));
	wide level = 0;

	for (size_t i = 0; i < graph->instructions.count; i++)
		sums[i + 1].barriers = sums[i].barriers + (!estimated && !instruction_can_be_passed(&code[i]));
	vec_each(range, ranges) {
		const struct instruction *first = flow_graph_find_instruction(graph, range->from);
		const struct instruction *last = flow_graph_find_instruction(graph, range->to);

		if (!first || !last || last < first || sums[first - code].barriers != sums[last - code].barriers)
			continue;
		sums[first - code].change += range->count;
		sums[last - code + 1].change -= range->count;
		if (kept)
			*kept = count_add(*kept, range->count);
	}
	for (size_t i = 0; i < graph->instructions.count; i++) {
		level += sums[i].change;
		runs[i] = (uint64_t)MIN(level, (wide)COUNT_MAX);
	}
	return runs;
}
