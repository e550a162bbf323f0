#include "store/stacks/bind.h"

#include "common/base/map_number.h"
#include "store/catalog.h"
#include "store/stacks/grow.h"
#include "store/stacks/trie.h"

struct binder {
	struct store *store;
	int64_t partition_id;
	const struct window_stacks *stacks;
	const struct frame_binding *bindings;
	struct stack_tree tree; /* by slot, and shared by the processes */
	uint32_t *positions;	/* by node of the window: 1 + that in `tree`, or 0 */
	uint32_t *slots;	/* by series of the window, or 0 */
	struct stack_parts *frames;
	struct map parts; /* from a binary's id to 1 + its position in `frames` */
};

static struct count_table *part_for(struct stack_parts *parts, struct map *index, int64_t key, struct stack_part fresh)
{
	if (!map_get(index, (uint64_t)key)) {
		vec_push(parts, fresh);
		map_put_number(index, (uint64_t)key, parts->count);
	}
	return &parts->items[map_get_number(index, (uint64_t)key) - 1].counts;
}

/* Each frame of a binary is noted once, under any process that had one, since it serves only as evidence. */
static uint32_t bind_node(struct binder *binder, uint32_t position)
{
	if (position == STACK_ROOT)
		return STACK_ROOT;
	if (binder->positions[position])
		return binder->positions[position] - 1;

	struct stack_node node = binder->stacks->tree.nodes.items[position];
	const struct series *series = binder->stacks->series.items[node.binary];
	const struct frame_binding *bound = &binder->bindings[node.binary];
	const bool is_unmapped = !series || series->image->kind == IMAGE_UNMAPPED;
	const bool has_offset =
		!is_unmapped && bound->binary_id && (series->by_slot || series->image->kind != IMAGE_ANONYMOUS);
	uint32_t *slot = &binder->slots[node.binary];

	if (!*slot)
		*slot = store_stack_binary_slot(
			binder->store, binder->partition_id,
			has_offset
				? bound->binary_id
				: store_pseudo_binary(binder->store, is_unmapped ? BINARY_UNMAPPED : BINARY_ANONYMOUS));
	if (has_offset && series->by_slot)
		node.offset = series_frame_slot(series, node.offset);
	node = (struct stack_node){ bind_node(binder, node.parent), *slot,
				    has_offset ? node.offset + bound->shift : 0 };
	/* Only files have evidence. */
	if (has_offset && !series->by_slot && series->image->kind != IMAGE_KERNEL) {
		const int64_t id = bound->binary_id;
		struct count_table *frames =
			part_for(binder->frames, &binder->parts, id, (struct stack_part){ id, bound->process_id });

		if (!count_table_find(frames, node.offset, 0))
			count_table_add(frames, &(struct count){ node.offset, .count = 1, .weight = 1 });
	}
	binder->positions[position] = stack_tree_add(&binder->tree, node) + 1;
	return binder->positions[position] - 1;
}

void store_bind_stacks(struct store *store, int64_t partition_id, const struct window_stacks *stacks, unsigned event,
		       const struct frame_binding *bindings, struct stack_parts *ret_stacks,
		       struct stack_parts *ret_frames)
{
	CLEANUP(freep) uint32_t *positions = xcalloc(stacks->tree.nodes.count, sizeof(*positions));
	CLEANUP(freep) uint32_t *slots = xcalloc(stacks->series.count, sizeof(*slots));
	CLEANUP(freep) uint32_t *threads = xcalloc(stacks->threads.count, sizeof(*threads));
	CLEANUP(map_clear) struct map processes = { 0 };
	struct binder binder = { store, partition_id, stacks, bindings, { { 0 } }, positions, slots, ret_frames };

	vec_each(count, &stacks->counts.entries)
		if (window_stack_is_of(stacks, count, event))
			bind_node(&binder, (uint32_t)count->from);

	CLEANUP(freep) uint32_t *numbers = store_grow_trie(store, partition_id, &binder.tree);
	vec_each(count, &stacks->counts.entries) {
		if (!window_stack_is_of(stacks, count, event))
			continue;

		const int64_t id = bindings[stacks->tree.nodes.items[count->from].binary].process_id;
		const size_t thread = count->to / STACK_KINDS;

		if (!threads[thread])
			threads[thread] = store_stack_thread_slot(store, partition_id, stacks->threads.items[thread]);

		const struct stack_count stack = { numbers[positions[count->from] - 1], threads[thread],
						   (enum stack_end)(count->to % STACK_KINDS) };
		count_table_add(part_for(ret_stacks, &processes, id, (struct stack_part){ .process_id = id }),
				&(struct count){ stack_key(&stack), .count = count->count, .weight = count->weight });
	}
	stack_tree_clear(&binder.tree);
	map_clear(&binder.parts);
}
