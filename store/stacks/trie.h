/*
 * The stored form of call stacks, for store/ only.
 *
 * The stacks of an origin, event, day and line are the partition of the pseudo-binary [stacks], so they age, merge and
 * expire as counts do. That partition owns a trie, which only grows. Its nodes are numbered from 0 and kept in pages,
 * and name their binary by a slot, so that a page means the same in every database. A node may be there twice.
 * A chunk of the kind CHUNK_STACKS is coded like IP samples, with a stack's key in place of the offset.
 */
#pragma once

#include "common/model/stack.h"
#include "store/sql.h"

/* Every page but the last has this many. */
#define TRIE_PAGE_NODES 512

struct trie_page {
	size_t count;
	struct stack_node nodes[TRIE_PAGE_NODES];
};

/*
 * For each node, in ULEB128: how far before it its parent is, or 0 for a root; its slot; and the zigzag-coded distance
 * of its offset from that of the node before.
 */
void trie_page_encode(const struct trie_page *page, uint64_t number, struct bytes *out);
/* False if the bytes are no page of that number. */
bool trie_page_decode(struct cursor data, uint64_t number, struct trie_page *ret);
/* The same for a stored one, which may be missing. */
bool store_read_trie_page(struct store *store, int64_t partition_id, uint64_t number, struct trie_page *ret);

/* The node is lowest, so that sorted keys are close together. */
static inline uint64_t stack_key(const struct stack_count *count)
{
	return ((uint64_t)count->thread << 4 | count->end) << 32 | count->node;
}

static inline struct stack_count stack_of_key(uint64_t key)
{
	return (struct stack_count){ (uint32_t)key, (uint32_t)(key >> 36), (enum stack_end)(key >> 32 & 15) };
}
