#include "common/model/window/window_stacks.h"

/* With their share of the index, and of the room that doubling leaves. */
#define NODE_BYTES (2 * sizeof(struct stack_node) + 4 * sizeof(uint32_t))
#define COUNT_BYTES (sizeof(struct count) + 4 * sizeof(uint32_t))
#define THREAD_BYTES 128

uint32_t window_stacks_slot(struct window_stacks *stacks, struct series *series)
{
	if (!series->stack_slot) {
		vec_push(&stacks->series, series);
		series->stack_slot = (uint32_t)stacks->series.count;
	}
	return series->stack_slot - 1;
}

size_t window_stacks_bytes(const struct window_stacks *stacks)
{
	return stacks->tree.nodes.count * NODE_BYTES + stacks->counts.entries.count * COUNT_BYTES +
	       stacks->threads.count * THREAD_BYTES;
}

void window_stacks_clear(struct window_stacks *stacks)
{
	stack_tree_clear(&stacks->tree);
	vec_clear(&stacks->series);
	count_table_clear(&stacks->counts);
	strings_clear(&stacks->threads);
	map_clear(&stacks->thread_index);
}
