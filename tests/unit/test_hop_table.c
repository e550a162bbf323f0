#include "tests/unit/test.h"

#include "common/model/window/hop_table.h"

static bool count(struct hop_table *table, uint64_t ends, uint32_t rest)
{
	return hop_table_count(table, hop_table_home(table, ends, rest), ends, rest);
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

			for (uint64_t i = 0; i < round * round; i++) {
				const uint64_t ends = test_random(&seed) & masks[round % ARRAY_SIZE(masks)];
				const uint32_t rest = test_random(&seed) & (HOP_MISPREDICTED | HOP_NO_RANGE | 0x10003);

				while (!count(&table, ends, rest))
					hop_table_grow(&table);
				expected += checksum(ends, rest);
			}
			hop_table_sort(&table, turn % 2);
			for (size_t i = 0; i < table.size; i++) {
				const struct hop *hop = &table.slots[i];

				assert_int_equal(hop->count != 0, i < table.used);
				assert_true(!i || !hop->count || hop_key(hop - 1, turn % 2) <= hop_key(hop, turn % 2));
				found += checksum(hop->ends, hop->rest) * hop->count;
			}
			assert_int_equal(found, expected);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sorting_keeps_every_hop_and_counting_may_go_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
