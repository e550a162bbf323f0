#include "daemon/store/chunk.h"
#include "tests/unit/test.h"

static uint64_t any_magnitude(uint64_t *random)
{
	uint64_t shift = test_random(random) % 70;

	return shift < 64 ? test_random(random) >> shift : ADDRESS_FOREIGN;
}

static struct counts random_counts(uint64_t *random, enum count_kind kind)
{
	struct counts counts = { 0 };

	for (uint64_t left = test_random(random) % 100; left; left--)
		vec_push(&counts, {
					  .from = any_magnitude(random),
					  .to = kind == COUNT_RANGE || kind == COUNT_BRANCH ? any_magnitude(random) : 0,
					  .count = any_magnitude(random) / 2,
					  .mispredicts = kind == COUNT_BRANCH ? any_magnitude(random) / 2 : 0,
				  });
	counts_normalize(&counts);
	return counts;
}

static void test_two_chunks_add_up_to_their_counts(void **state)
{
	for (uint64_t seed = 0; seed < 400; seed++) {
		CLEANUP(counts_clear) struct counts expected = { 0 };
		enum count_kind kind = seed % COUNT_KINDS;
		struct count_table table = { 0 };
		uint64_t random = seed;

		for (int round = 0; round < 2; round++) {
			CLEANUP(counts_clear) struct counts counts = random_counts(&random, kind);
			CLEANUP(bytes_clear) struct bytes chunk = { 0 };

			chunk_encode(kind, &counts, &chunk);
			assert_true(chunk_add_to(kind, cursor_over(chunk.items, chunk.count), 0, &table));
			vec_each(entry, &counts)
				vec_push(&expected, *entry);
		}
		counts_normalize(&expected);

		CLEANUP(counts_clear) struct counts decoded = count_table_finish(&table);
		assert_int_equal(decoded.count, expected.count);
		assert_memory_equal(decoded.items, expected.items, expected.count * sizeof(struct count));
	}
}

static void test_the_stored_bytes_never_change(void **state)
{
	struct count branches[] = { { 0x100, 0xf0, 3, 1 }, { 0x101, 0x102, 200, 0 } };
	const uint8_t stored[] = { 0x80, 0x02, 0x1f, 3, 1, 1, 2, 0xc8, 0x01, 0 };
	CLEANUP(count_table_clear) struct count_table table = { 0 };
	CLEANUP(bytes_clear) struct bytes chunk = { 0 };

	chunk_encode(COUNT_BRANCH, &(struct counts){ branches, 2 }, &chunk);
	assert_int_equal(chunk.count, sizeof(stored));
	assert_memory_equal(chunk.items, stored, sizeof(stored));
	assert_true(chunk_add_to(COUNT_BRANCH, cursor_over(stored, sizeof(stored)), 2.5, &table));
	assert_true(table.entries.items[1].weight == 500);
	assert_false(chunk_add_to(COUNT_BRANCH, cursor_over(stored, sizeof(stored) - 1), 1, &table));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_two_chunks_add_up_to_their_counts),
		cmocka_unit_test(test_the_stored_bytes_never_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
