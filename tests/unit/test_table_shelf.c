/* The bounds of the unwind tables in memory, and what a refusal stands for. */
#include "tests/unit/test.h"

#include "collector/live/stacks/table_shelf.h"

#define TABLE_BYTES (sizeof(struct unwind_header) + sizeof(uint32_t))
#define SECONDS(count) ((count)*NS_PER_SECOND)

DEFINE_CLEANUP(struct table_shelf *, table_shelf_free)

static struct image *file_new(uint64_t inode)
{
	struct image *image = image_new(IMAGE_FILE, "/lib");

	image->version.inode = inode;
	image->state = IMAGE_LOCATED;
	return image;
}

static enum table_state state_of(struct table_shelf *shelf, uint64_t inode, int32_t pid)
{
	CLEANUP(image_unrefp) struct image *image = file_new(inode);
	const struct unwind_table *table;

	return table_shelf_find(shelf, image, pid, &table);
}

/* Process 1 orders the table, and gets so many bytes of an empty one. */
static void deliver(struct table_shelf *shelf, uint64_t inode, size_t size, bool try_others, int64_t now_ns)
{
	CLEANUP(image_unrefp) struct image *image = file_new(inode);
	CLEANUP(process_unrefp) struct process *process = process_new(1, 0);
	const uint32_t words[TABLE_BYTES / sizeof(uint32_t)] = { UNWIND_MAGIC };

	assert_int_equal(state_of(shelf, inode, 1), TABLE_MISSING);
	table_shelf_order(shelf, image, process, &(struct place){ .pid = 1 });
	assert_int_equal(state_of(shelf, inode, 2), TABLE_COMING);

	struct table_order *order = table_shelf_take_order(shelf);
	for (size_t i = 0; i < size; i++)
		vec_push(&order->bytes, ((const uint8_t *)words)[i]);
	order->try_others = try_others;
	table_shelf_answer(shelf, order);
	table_shelf_restock(shelf, now_ns);
}

static void test_only_an_unused_table_gives_way(void **state)
{
	CLEANUP(table_shelf_freep) struct table_shelf *shelf = table_shelf_new(2 * TABLE_BYTES);

	for (uint64_t inode = 1; inode <= 3; inode++)
		deliver(shelf, inode, TABLE_BYTES, false, SECONDS(1));
	assert_int_equal(state_of(shelf, 3, 1), TABLE_NONE);
	table_shelf_restock(shelf, SECONDS(100));
	assert_int_equal(state_of(shelf, 1, 1), TABLE_READY);
	deliver(shelf, 4, TABLE_BYTES, false, SECONDS(101));
	assert_int_equal(state_of(shelf, 1, 1), TABLE_READY);
	assert_int_equal(state_of(shelf, 2, 1), TABLE_MISSING);
	assert_int_equal(state_of(shelf, 4, 1), TABLE_READY);
	assert_int_equal(table_shelf_bytes(shelf), 2 * TABLE_BYTES);
	table_shelf_restock(shelf, SECONDS(4000));
	assert_int_equal(table_shelf_bytes(shelf), 0);
}

static void test_a_bad_table_stands_for_the_file_and_a_refusal_for_the_process(void **state)
{
	CLEANUP(table_shelf_freep) struct table_shelf *shelf = table_shelf_new(MIB);

	deliver(shelf, 1, TABLE_BYTES - 1, false, SECONDS(1));
	deliver(shelf, 2, 0, true, SECONDS(1));
	assert_int_equal(state_of(shelf, 1, 2), TABLE_NONE);
	assert_int_equal(state_of(shelf, 2, 1), TABLE_NONE);
	assert_int_equal(state_of(shelf, 2, 2), TABLE_MISSING);
	assert_int_equal(table_shelf_bytes(shelf), 0);
	table_shelf_restock(shelf, SECONDS(700));
	assert_int_equal(state_of(shelf, 1, 1), TABLE_MISSING);
	assert_int_equal(state_of(shelf, 2, 1), TABLE_MISSING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_an_unused_table_gives_way),
		cmocka_unit_test(test_a_bad_table_stands_for_the_file_and_a_refusal_for_the_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
