#include "tests/unit/test.h"

#include "common/model/window/hop_table.h"

static bool count(struct hop_table *table, uint64_t ends, uint32_t rest)
{
	hop_run_put(hop_table_next_run(table), 0, ends, rest);
	return hop_table_add_run(table, 1);
}

static uint64_t checksum(uint64_t ends, uint32_t rest)
{
	return hash_word(hash_word(ends) + rest);
}

static void test_sorting_keeps_every_hop_and_counting_may_go_on(void **state)
{
	static const uint64_t masks[] = { 0, 0x300000003, 0x1ff0000ff000, 0x8000000180000001, UINT64_MAX };

	for (uint64_t round = 0, seed = 1; round < 40; round++) {
		CLEANUP(hop_table_clear) struct hop_table table = { 0 };
		uint64_t expected = 0;

		hop_table_grow(&table);
		for (int turn = 0; turn < 4; turn++) {
			uint64_t found = 0;

			for (uint64_t i = 0; i < round * round * (turn != 2); i++) {
				const uint64_t ends = test_random(&seed) & masks[round % ARRAY_SIZE(masks)];
				const uint32_t rest = test_random(&seed) & (HOP_MISPREDICTED | HOP_NO_RANGE | 0x10003);

				while (!count(&table, ends, rest))
					hop_table_grow(&table);
				expected += checksum(ends, rest);
			}
			hop_table_sort(&table, (turn + round) % 3);
			for (size_t i = 0; i < table.size; i++) {
				const struct hop *hop = &table.slots[i];

				assert_int_equal(hop->count != 0, i < table.used);
				assert_true(!i || !hop->count ||
					    hop_key(hop - 1, (turn + round) % 3) <= hop_key(hop, (turn + round) % 3));
				found += checksum(hop->ends, hop->rest) * hop->count;
			}
			assert_int_equal(found, expected);
		}
	}
}

static void test_runs_that_wait_are_counted_and_a_full_table_takes_only_known_hops(void **state)
{
	CLEANUP(hop_table_clear) struct hop_table table = { 0 };
	uint64_t seed = 1, expected = 0, found = 0, refused = 0;

	while (table.size < 4096)
		hop_table_grow(&table);
	for (int round = 0; round < 2000; round++) {
		const size_t length = 1 + test_random(&seed) % HOP_RUN_MAX;
		uint64_t ends[HOP_RUN_MAX] = { 0 };

		/* Some are far more frequent than others, and so change places with them. */
		for (size_t i = 0; i < length; i++) {
			ends[i] = hash_word(test_random(&seed) % (1 + test_random(&seed) % (round + 1)));
			hop_run_put(hop_table_next_run(&table), i, ends[i], 7);
		}

		const size_t counted = hop_table_add_run(&table, length);
		for (size_t i = 0; i < counted; i++)
			expected += checksum(ends[i], 7);
		refused += counted < length;
		for (size_t i = 0; counted < length && i < table.size; i++)
			assert_false(table.slots[i].count && table.slots[i].ends == ends[counted]);
	}
	assert_true(refused > 0 && table.used == table.limit);
	hop_table_sort(&table, false);
	for (size_t i = 0; i < table.used; i++) {
		assert_true(!i || table.slots[i - 1].ends < table.slots[i].ends);
		found += checksum(table.slots[i].ends, 7) * table.slots[i].count;
	}
	assert_int_equal(found, expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_runs_that_wait_are_counted_and_a_full_table_takes_only_known_hops),
		cmocka_unit_test(test_sorting_keeps_every_hop_and_counting_may_go_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
