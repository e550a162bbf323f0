#include "store/stacks/read.h"

#include "common/base/map_number.h"
#include "common/model/window/stack_tree.h"
#include "store/counts/chunk.h"
#include "store/stacks/trie.h"

struct loaded_page {
	struct trie_page page;
	uint32_t positions[TRIE_PAGE_NODES]; /* 1 + that in the result, or 0 */
	uint16_t depths[TRIE_PAGE_NODES];    /* 0 until the node has been met */
	bool chosen[TRIE_PAGE_NODES];	     /* it or a caller is in the filter's binary */
};

struct reading {
	struct store *store;
	int64_t binary_id;
	struct stacks *stacks;
	bool wants_stacks, wants_branches;
	struct stack_tree tree;
	struct count_table sums;    /* by stack_key() */
	struct map binaries, names; /* from an id, and from the hash of a thread's name, to 1 + its position */

	/* Of the partition at hand. Pages are loaded as they are needed, so a short period is cheap in a long day. */
	int64_t partition_id;
	struct map pages, binary_ids, threads; /* by number, and by slot */
};

static void leave_partition(struct reading *reading)
{
	map_each(slot, &reading->pages)
		free(slot->value);
	map_clear(&reading->pages);
	map_clear(&reading->binary_ids);
	map_clear(&reading->threads);
}

static void reading_clear(struct reading *reading)
{
	leave_partition(reading);
	stack_tree_clear(&reading->tree);
	count_table_clear(&reading->sums);
	map_clear(&reading->binaries);
	map_clear(&reading->names);
}

static void enter_partition(struct reading *reading, int64_t id)
{
	SQL_ROWS *row =
		sql_open(reading->store, "SELECT slot, binary_id FROM stack_binary WHERE unit_id = ?1", sql_int(id));

	leave_partition(reading);
	reading->partition_id = id;
	for (uint64_t slot, binary_id; sql_read(reading->store, row, slot, binary_id);)
		if (binary_id)
			map_put_number(&reading->binary_ids, slot, binary_id);
}

/* NULL if the trie lacks the node. */
static struct loaded_page *page_of(struct reading *reading, uint32_t node)
{
	const uint64_t number = node / TRIE_PAGE_NODES;
	struct loaded_page *loaded = map_get(&reading->pages, number);

	if (!loaded) {
		loaded = xcalloc(1, sizeof(*loaded));
		map_put(&reading->pages, number, loaded);
		if (!store_read_trie_page(reading->store, reading->partition_id, number, &loaded->page))
			loaded->page.count = 0;
	}
	return node % TRIE_PAGE_NODES < loaded->page.count ? loaded : NULL;
}

/* Checks a node and its callers, and notes their depth and whether they are chosen. NULL if they are damaged. */
static struct loaded_page *meet(struct reading *reading, uint32_t node, unsigned below)
{
	struct loaded_page *loaded = below < MAX_STACK_DEPTH ? page_of(reading, node) : NULL;
	const size_t at = node % TRIE_PAGE_NODES;

	if (!loaded || loaded->depths[at])
		return loaded && loaded->depths[at] + below <= MAX_STACK_DEPTH ? loaded : NULL;

	const struct stack_node *stored = &loaded->page.nodes[at];
	const uint64_t binary_id = map_get_number(&reading->binary_ids, stored->binary);
	const struct loaded_page *above =
		stored->parent == STACK_ROOT ? NULL : meet(reading, stored->parent, below + 1);
	const size_t parent = stored->parent % TRIE_PAGE_NODES;

	if (!binary_id || (!above && stored->parent != STACK_ROOT))
		return NULL;
	loaded->depths[at] = (uint16_t)(above ? above->depths[parent] + 1 : 1);
	loaded->chosen[at] =
		!reading->binary_id || binary_id == (uint64_t)reading->binary_id || (above && above->chosen[parent]);
	return loaded;
}

static uint32_t take_binary(struct reading *reading, uint32_t slot)
{
	const uint64_t id = map_get_number(&reading->binary_ids, slot);

	if (!map_get(&reading->binaries, id)) {
		vec_push(&reading->stacks->binary_ids, (int64_t)id);
		map_put_number(&reading->binaries, id, reading->stacks->binary_ids.count);
	}
	return (uint32_t)map_get_number(&reading->binaries, id) - 1;
}

/* The position in the result of a node that has been met. */
static uint32_t take_node(struct reading *reading, uint32_t node)
{
	if (node == STACK_ROOT)
		return STACK_ROOT;

	struct loaded_page *loaded = page_of(reading, node);
	struct stack_node stored = loaded->page.nodes[node % TRIE_PAGE_NODES];
	uint32_t *position = &loaded->positions[node % TRIE_PAGE_NODES];

	if (!*position) {
		stored.parent = take_node(reading, stored.parent);
		stored.binary = take_binary(reading, stored.binary);
		*position = stack_tree_add(&reading->tree, stored) + 1;
	}
	return *position - 1;
}

/* 1 + the position of its name in the result, or 0 if the partition lacks the slot. */
static uint64_t take_thread(struct reading *reading, uint32_t slot)
{
	uint64_t known = map_get_number(&reading->threads, slot);

	if (known)
		return known;

	SQL_ROWS *row = sql_open(reading->store, "SELECT name FROM stack_thread WHERE unit_id = ?1 AND slot = ?2",
				 sql_int(reading->partition_id), sql_int(slot));
	const char *name;

	if (!sql_read(reading->store, row, name))
		return 0;
	known = stack_thread_position(&reading->stacks->threads, &reading->names, name) + 1;
	map_put_number(&reading->threads, slot, known);
	return known;
}

/* False if it is damaged. */
static bool take_chunk(struct reading *reading, struct cursor data, double mean_period)
{
	for (struct count entry = { 0 }; chunk_next_weighted(CHUNK_STACKS, &data, mean_period, &entry);) {
		struct stack_count stack = stack_of_key(entry.from);
		const bool is_branch = stack.end >= STACK_OF_RANGE && stack.end < STACK_KINDS;

		if (!is_branch && stack.end >= STACK_ENDS)
			return false;
		if (!(is_branch ? reading->wants_branches : reading->wants_stacks))
			continue;

		const struct loaded_page *loaded = meet(reading, stack.node, 0);
		if (!loaded)
			return false;
		if (!loaded->chosen[stack.node % TRIE_PAGE_NODES])
			continue;

		const uint64_t thread = take_thread(reading, stack.thread);
		if (!thread)
			return false;
		stack.thread = (uint32_t)thread - 1;
		stack.node = take_node(reading, stack.node);
		count_table_add(&reading->sums,
				&(struct count){ stack_key(&stack), .count = entry.count, .weight = entry.weight });
	}
	return !data.bad;
}

static void read_paths(struct store *store, const struct store_filter *filter, bool of_branches, struct stacks *ret)
{
	CLEANUP(reading_clear) struct reading reading = { store, filter->binary_id, ret, !of_branches, of_branches };
	SQL_ROWS *row = store_open_stack_chunks(store, filter);
	struct cursor data;
	uint64_t total;
	bool is_unknown;
	double period;

	*ret = (struct stacks){ 0 };
	for (int64_t partition_id, id; sql_read(store, row, partition_id, id, total, period, is_unknown, data);) {
		if (partition_id != reading.partition_id)
			enter_partition(&reading, partition_id);
		if (!total ||
		    !take_chunk(&reading, data, is_unknown ? filter->assumed.of_samples ?: 1 : period / (double)total))
			store_refuse_queried_chunk(store, id);
	}
	vec_each(sum, &reading.sums.entries) {
		vec_push(&ret->counts, stack_of_key(sum->from));
		vec_last(&ret->counts)->count = sum->count;
		vec_last(&ret->counts)->weight = sum->weight;
	}
	ret->nodes.count = ret->nodes.capacity = reading.tree.nodes.count;
	ret->nodes.items = TAKE(reading.tree.nodes.items);
}

void store_read_stacks(struct store *store, const struct store_filter *filter, struct stacks *ret)
{
	read_paths(store, filter, false, ret);
}

void store_read_placed_branches(struct store *store, const struct store_filter *filter, struct stacks *ret)
{
	read_paths(store, filter, true, ret);
}

static bool partition_is_sound(struct store *store, int64_t id)
{
	CLEANUP(stacks_clear) struct stacks stacks = { 0 };
	CLEANUP(reading_clear) struct reading reading = { store, 0, &stacks, true, true };
	SQL_ROWS *row =
		sql_open(store, "SELECT data FROM chunk WHERE unit_id = ?1 AND kind = " SQL_STACKS, sql_int(id));

	enter_partition(&reading, id);
	for (struct cursor data; sql_read(store, row, data);)
		if (!take_chunk(&reading, data, 1))
			return false;
	return true;
}

bool store_stacks_are_sound(struct store *store)
{
	SQL_ROWS *row = sql_open(store, "SELECT DISTINCT unit_id FROM chunk WHERE kind = " SQL_STACKS);

	for (int64_t id; sql_read(store, row, id);)
		if (!partition_is_sound(store, id))
			return false;
	return true;
}
