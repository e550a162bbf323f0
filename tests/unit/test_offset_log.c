#include "tests/unit/test.h"

#include "common/model/profile.h"
#include "common/model/window/offset_log.h"

#define HIGH UINT64_C(0xffffffff00000000)

static void test_sums_match_a_plain_count_whenever_they_are_settled(void **state)
{
	for (uint64_t seed = 0; seed < 60; seed++) {
		CLEANUP(offset_log_clear) struct offset_log log = { 0 };
		CLEANUP(counts_clear) struct counts expected = { 0 };
		uint64_t random = seed, mask = (UINT32_MAX >> seed % 32) << seed % 3 & UINT32_MAX;

		for (uint64_t left = 1 + test_random(&random) % (seed % 4 ? 200 : 40000); left; left--) {
			uint64_t offset = HIGH | (test_random(&random) & mask);

			offset_log_make_room(&log, offset);
			assert_true(offset_log_add(&log, offset));
			vec_push(&expected, { offset, 0, 1 });
			if (test_random(&random) % (seed % 4 ? 100 : 20000) == 0)
				offset_log_settle(&log);
		}
		offset_log_settle(&log);
		counts_normalize(&expected);
		assert_int_equal(log.sums.count, expected.count);
		for (size_t i = 0; i < expected.count; i++) {
			assert_int_equal(HIGH | log.sums.items[i].low, expected.items[i].from);
			assert_int_equal(log.sums.items[i].count, expected.items[i].count);
		}
		offset_log_make_room(&log, 0);
		assert_false(offset_log_add(&log, 0));
	}
}

static void test_it_stays_small_and_stops_before_a_sum_overflows(void **state)
{
	CLEANUP(offset_log_clear) struct offset_log log = { 0 };
	size_t taken = 0;

	for (uint64_t i = 0; i < 100000; i++) {
		offset_log_make_room(&log, i % 10);
		assert_true(offset_log_add(&log, i % 10));
	}
	assert_true(offset_log_bytes(&log) < 33 * KIB);
	log.summed = UINT32_MAX / 2;
	do
		offset_log_make_room(&log, 0);
	while (offset_log_add(&log, 0) && ++taken < 100000);
	assert_true(taken <= log.fresh.capacity);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sums_match_a_plain_count_whenever_they_are_settled),
		cmocka_unit_test(test_it_stays_small_and_stops_before_a_sum_overflows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
