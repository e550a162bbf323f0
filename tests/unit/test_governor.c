#include "tests/unit/test.h"

#include "collector/live/governor.h"

#define BUDGET 0.01

/* A host whose cost is `fixed` plus `each` for every Hz. Returns how often the rate changed. */
static unsigned run(struct governor *governor, double fixed, double each, unsigned periods)
{
	unsigned changes = 0;

	while (periods--) {
		uint64_t hz = governor_hz(governor);

		*governor = governor_step(*governor, fixed + each * (double)hz);
		changes += governor_hz(governor) != hz;
	}
	return changes;
}

static void test_short_bursts_change_nothing(void **state)
{
	struct governor governor = { BUDGET, 99 };

	for (int i = 0; i < 100; i++)
		assert_int_equal(run(&governor, 0.5, 0, GOVERNOR_PERIODS_OVER - 1) + run(&governor, 0.001, 0, 1), 0);
	assert_int_equal(run(&governor, 0.5, 0, GOVERNOR_PERIODS_OVER), 1);
}

static void test_floor_and_no_budget(void **state)
{
	struct governor floored = { BUDGET, 99 }, slow = { BUDGET, 3 }, unbounded = { 0, 99 };

	run(&floored, 0.02, 0, 100);
	assert_int_equal(governor_hz(&floored), GOVERNOR_FLOOR_HZ);
	assert_int_equal(run(&slow, 1, 0, 100) + run(&unbounded, 1, 0, 100), 0);
}

static void test_any_steady_load_settles_within_budget_and_recovers(void **state)
{
	uint64_t seed = 1;

	for (int i = 0; i < 2000; i++) {
		struct governor governor = { BUDGET, 11 + test_random(&seed) % 20000 };
		double fixed = (double)(test_random(&seed) % 90) * 1e-4,
		       each = (double)(test_random(&seed) % 1000) * 5e-8;

		run(&governor, fixed, each, 100);
		assert_true(fixed + each * (double)governor_hz(&governor) <= BUDGET);
		assert_int_equal(run(&governor, fixed, each, 1000), 0);
		run(&governor, 1e-4, 1e-8, 100);
		assert_int_equal(governor_hz(&governor), governor.configured_hz);
	}
}

static void test_a_load_that_comes_and_goes_is_not_chased(void **state)
{
	struct governor governor = { BUDGET, 4000 };
	unsigned changes = 0;

	for (int i = 0; i < 200; i++)
		changes += run(&governor, 0, 1e-5, 10) + run(&governor, 0, 1e-7, 20);
	assert_in_range(changes, 3, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_short_bursts_change_nothing),
		cmocka_unit_test(test_floor_and_no_budget),
		cmocka_unit_test(test_any_steady_load_settles_within_budget_and_recovers),
		cmocka_unit_test(test_a_load_that_comes_and_goes_is_not_chased),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
