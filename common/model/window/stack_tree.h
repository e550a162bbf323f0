/* A tree of frames in which no node comes twice. Adding is O(1) on average. All zeroes is an empty one. */
#pragma once

#include "common/base/map.h"
#include "common/model/stack.h"

struct stack_tree {
	VEC(struct stack_node) nodes;
	uint32_t *index; /* 0, or 1 + a position; at most half full */
	size_t index_size;
};

/* The node's position, or STACK_ROOT if the tree lacks it. */
uint32_t stack_tree_find(const struct stack_tree *tree, struct stack_node node);
/* The node's position. It allocates only when the tree doubles. */
uint32_t stack_tree_add(struct stack_tree *tree, struct stack_node node);
void stack_tree_clear(struct stack_tree *tree);

/* The position of a name in a list of threads, to which it is added if it is new. `index` goes with the list. */
uint64_t stack_thread_position(struct strings *threads, struct map *index, const char *name);
