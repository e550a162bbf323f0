#include "common/model/window/stack_tree.h"

#include "common/base/map_number.h"

#define FIRST_SIZE 256

/* The slot that has the node, or the free one where it belongs. */
static uint32_t *find_slot(const struct stack_tree *tree, struct stack_node node)
{
	const uint64_t link = (uint64_t)node.binary << 32 | node.parent;

	for (uint64_t at = hash_word(node.offset + link * UINT64_C(0x2545f4914f6cdd1d));; at++) {
		uint32_t *slot = &tree->index[at & (tree->index_size - 1)];

		if (!*slot || memcmp(&tree->nodes.items[*slot - 1], &node, sizeof(node)) == 0)
			return slot;
	}
}

uint32_t stack_tree_find(const struct stack_tree *tree, struct stack_node node)
{
	return tree->index ? *find_slot(tree, node) - 1 : STACK_ROOT;
}

uint32_t stack_tree_add(struct stack_tree *tree, struct stack_node node)
{
	if (2 * tree->nodes.count >= tree->index_size) {
		free(tree->index);
		tree->index_size = MAX(2 * tree->index_size, FIRST_SIZE);
		tree->index = xcalloc(tree->index_size, sizeof(*tree->index));
		for (uint32_t i = 0; i < tree->nodes.count; i++)
			*find_slot(tree, tree->nodes.items[i]) = i + 1;
	}

	uint32_t *slot = find_slot(tree, node);
	if (!*slot) {
		vec_push(&tree->nodes, node);
		*slot = (uint32_t)tree->nodes.count;
	}
	return *slot - 1;
}

void stack_tree_clear(struct stack_tree *tree)
{
	vec_clear(&tree->nodes);
	free(tree->index);
	*tree = (struct stack_tree){ 0 };
}

uint64_t stack_thread_position(struct strings *threads, struct map *index, const char *name)
{
	for (uint64_t key = hash_text(name);; key++) {
		const uint64_t known = map_get_number(index, key);

		if (known && streq(threads->items[known - 1], name))
			return known - 1;
		if (known)
			continue;
		vec_push(threads, xstrdup(name));
		map_put_number(index, key, threads->count);
		return threads->count - 1;
	}
}
