#include "store/stacks/trie.h"

void trie_page_encode(const struct trie_page *page, uint64_t number, struct bytes *out)
{
	for (size_t i = 0; i < page->count; i++) {
		const struct stack_node *node = &page->nodes[i];
		const uint64_t distance = node->offset - (i ? node[-1].offset : 0);

		bytes_append_uleb(out, node->parent == STACK_ROOT ? 0 : number * TRIE_PAGE_NODES + i - node->parent);
		bytes_append_uleb(out, node->binary);
		bytes_append_uleb(out, distance << 1 ^ -(distance >> 63));
	}
}

bool trie_page_decode(struct cursor data, uint64_t number, struct trie_page *ret)
{
	uint64_t offset = 0;

	ret->count = 0;
	if (number >= STACK_ROOT / TRIE_PAGE_NODES)
		return false;
	while (data.left && ret->count < TRIE_PAGE_NODES) {
		const uint64_t position = number * TRIE_PAGE_NODES + ret->count;
		const uint64_t back = cursor_uleb(&data), slot = cursor_uleb(&data), zigzag = cursor_uleb(&data);

		if (data.bad || back > position || slot > UINT32_MAX)
			return false;
		offset += zigzag >> 1 ^ -(zigzag & 1);
		ret->nodes[ret->count++] =
			(struct stack_node){ back ? (uint32_t)(position - back) : STACK_ROOT, (uint32_t)slot, offset };
	}
	return ret->count && !data.left;
}

bool store_read_trie_page(struct store *store, int64_t partition_id, uint64_t number, struct trie_page *ret)
{
	SQL_ROWS *row = sql_open(store, "SELECT data FROM stack_page WHERE unit_id = ?1 AND number = ?2",
				 sql_int(partition_id), sql_uint(number));
	struct cursor data;

	ret->count = 0;
	return sql_read(store, row, data) && trie_page_decode(data, number, ret);
}
