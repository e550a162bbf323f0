#include "store/stacks/grow.h"

#include "common/base/text/text.h"
#include "store/stacks/trie.h"

/* After so many pages the trie begins again from its roots, since each flush reads all the pages since then. */
#define SEARCHED_PAGES 128

uint32_t store_stack_binary_slot(struct store *store, int64_t partition_id, int64_t binary_id)
{
	const struct sql_value *values = SQL_VALUES(sql_int(partition_id), sql_int(binary_id));

	return (uint32_t)(sql_run_with(store, "SELECT slot FROM stack_binary WHERE unit_id = ?1 AND binary_id = ?2",
				       values)
				  ?: sql_run_with(store,
						  "INSERT INTO stack_binary SELECT ?1, ifnull(max(slot), 0) + 1, ?2"
						  " FROM stack_binary WHERE unit_id = ?1 RETURNING slot",
						  values));
}

uint32_t store_stack_thread_slot(struct store *store, int64_t partition_id, const char *name)
{
	CLEANUP(freep) char *inert = text_inert(name);
	const struct sql_value *values = SQL_VALUES(sql_int(partition_id), sql_text(inert));

	return (uint32_t)(sql_run_with(store, "SELECT slot FROM stack_thread WHERE unit_id = ?1 AND name = ?2", values)
				  ?: sql_run_with(store,
						  "INSERT INTO stack_thread SELECT ?1, ifnull(max(slot), 0) + 1, ?2"
						  " FROM stack_thread WHERE unit_id = ?1 RETURNING slot",
						  values));
}

/*
 * Fills in the numbers of the nodes that the latest pages have. Returns the number of the page that takes new nodes,
 * and leaves its contents in `page`. A damaged page is for queries to report, and must not stop new stacks.
 */
static uint64_t find_stored(struct store *store, int64_t partition_id, const struct stack_tree *tree, uint32_t *numbers,
			    struct trie_page *page)
{
	const uint64_t last = (uint64_t)sql_run(store, "SELECT max(number) FROM stack_page WHERE unit_id = ?1",
						sql_int(partition_id));
	const uint64_t first = last - last % SEARCHED_PAGES, base = first * TRIE_PAGE_NODES;
	/* By number from `base`: 1 + its position in the tree, or 0. */
	CLEANUP(freep) uint32_t *found = xcalloc((last - first + 1) * TRIE_PAGE_NODES, sizeof(*found));
	SQL_ROWS *row =
		sql_open(store, "SELECT number, data FROM stack_page WHERE unit_id = ?1 AND number >= ?2 ORDER BY 1",
			 sql_int(partition_id), sql_uint(first));
	bool has_room = true;
	struct cursor data;

	page->count = 0;
	for (uint64_t number; sql_read(store, row, number, data);) {
		has_room = trie_page_decode(data, number, page) && page->count < TRIE_PAGE_NODES;
		for (size_t i = 0; i < page->count && (has_room || page->count == TRIE_PAGE_NODES); i++) {
			const uint64_t own = number * TRIE_PAGE_NODES + i;
			struct stack_node node = page->nodes[i];

			if (node.parent != STACK_ROOT) {
				if (node.parent < base || !found[node.parent - base])
					continue;
				node.parent = found[node.parent - base] - 1;
			}

			const uint32_t position = stack_tree_find(tree, node);
			if (position == STACK_ROOT)
				continue;
			found[own - base] = position + 1;
			numbers[position] = (uint32_t)own;
		}
	}
	if (!has_room)
		page->count = 0;
	return last + !has_room;
}

static void write_page(struct store *store, int64_t partition_id, uint64_t number, const struct trie_page *page)
{
	CLEANUP(bytes_clear) struct bytes data = { 0 };

	trie_page_encode(page, number, &data);
	sql_run(store, "INSERT INTO stack_page VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3",
		sql_int(partition_id), sql_uint(number), sql_blob(data.items, data.count));
}

uint32_t *store_grow_trie(struct store *store, int64_t partition_id, const struct stack_tree *tree)
{
	const size_t count = tree->nodes.count;
	uint32_t *numbers = memset(xcalloc(count, sizeof(*numbers)), 0xff, count * sizeof(*numbers));
	struct trie_page page;
	uint64_t number = find_stored(store, partition_id, tree, numbers, &page);
	bool changed = false;

	for (size_t i = 0; i < count; i++) {
		struct stack_node node = tree->nodes.items[i];

		if (numbers[i] != STACK_ROOT)
			continue;
		if (page.count == TRIE_PAGE_NODES) {
			write_page(store, partition_id, number++, &page);
			page.count = 0;
		}
		if (node.parent != STACK_ROOT)
			node.parent = numbers[node.parent];
		numbers[i] = (uint32_t)(number * TRIE_PAGE_NODES + page.count);
		page.nodes[page.count++] = node;
		changed = true;
	}
	if (changed)
		write_page(store, partition_id, number, &page);
	return numbers;
}
