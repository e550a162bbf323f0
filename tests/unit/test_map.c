#include "tests/unit/test.h"

#include "common/base/map.h"

#define KEYS 700

static void test_an_empty_map_answers(void **state)
{
	struct map map = { 0 };

	assert_null(map_get(&map, 0));
	assert_null(map_remove(&map, 0));
	map_each(slot, &map)
		fail();
}

/* Phases of mostly puts and mostly removals make the table grow and shrink. */
static void compare_with_an_array(uint64_t stride)
{
	CLEANUP(map_clear) struct map map = { 0 };
	void *model[KEYS] = { 0 };
	char values[16];
	uint64_t seed = stride;

	for (int phase = 0; phase < 6; phase++) {
		size_t present = 0, visited = 0;

		for (int step = 0; step < 5000; step++) {
			const uint64_t key = test_random(&seed) % KEYS;
			const bool put = test_random(&seed) % 100 < (phase % 2 ? 2 : 80);
			void *value = put ? &values[step % sizeof(values)] : NULL;

			assert_ptr_equal(put ? map_put(&map, key * stride, value) : map_remove(&map, key * stride),
					 model[key]);
			model[key] = value;
		}
		for (uint64_t key = 0; key < KEYS; key++) {
			assert_ptr_equal(map_get(&map, key * stride), model[key]);
			present += model[key] != NULL;
		}
		map_each(slot, &map) {
			assert_ptr_equal(slot->value, model[slot->key / stride]);
			visited++;
		}
		assert_int_equal(map.count, present);
		assert_int_equal(visited, present);
		assert_in_range(map.capacity, 2 * present, MAX(32 * present, 64));
	}
}

static void test_random_operations_match_an_array(void **state)
{
	for (int shift = 0; shift <= 54; shift += 6)
		compare_with_an_array(UINT64_C(1) << shift);
}

/* Addresses are aligned, and composite keys may differ in their top bits alone. */
static void test_aligned_keys_spread_over_the_slots(void **state)
{
	for (int shift = 0; shift <= 54; shift++) {
		bool used[2048] = { 0 };
		size_t homes = 0;

		for (uint64_t i = 0; i < 1024; i++) {
			bool *home = &used[hash_word(i << shift) % ARRAY_SIZE(used)];

			homes += !*home;
			*home = true;
		}
		if (homes < 256)
			fail_msg("1024 keys shifted by %d bits share %zu slots", shift, homes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_empty_map_answers),
		cmocka_unit_test(test_random_operations_match_an_array),
		cmocka_unit_test(test_aligned_keys_spread_over_the_slots),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
