/* Adds to the trie of a partition of stacks. Nothing is kept in memory between calls, so a rollback undoes it all. */
#pragma once

#include "common/model/window/stack_tree.h"
#include "store/store.h"

/* The slot by which the partition's nodes name this binary. */
uint32_t store_stack_binary_slot(struct store *store, int64_t partition_id, int64_t binary_id);
/* Likewise for the name of a thread, which is raw. */
uint32_t store_stack_thread_slot(struct store *store, int64_t partition_id, const char *name);

/*
 * Stores the nodes that the trie lacks, and returns the number that each node has there. The caller frees that.
 * The nodes name their binaries by slot. Only a bounded part of the trie is searched, so the cost is O(nodes).
 */
uint32_t *store_grow_trie(struct store *store, int64_t partition_id, const struct stack_tree *tree);
