/* Following the rate of a hardware event. */
#include "tests/unit/test.h"

#include "collector/live/pmu/period_fit.h"
#include "common/base/text/quantity.h"

static void test_a_flood_ends_at_once_and_a_small_change_is_ignored(void **state)
{
	const struct period_fit fit = { 1000000 };

	assert_int_equal(period_fit_step(fit, 50000000, 1).events_per_second, 50000000);
	assert_int_equal(period_fit_step(fit, 1900000, NS_PER_DAY).events_per_second, 1000000);
	assert_int_equal(period_fit_step(fit, 600000, NS_PER_DAY).events_per_second, 1000000);
	assert_int_equal(period_fit_step(fit, 1000, NS_PER_MS).events_per_second, 1000000);
	assert_int_equal(period_fit_step(fit, 1000, NS_PER_SECOND).events_per_second, 1000);
	assert_int_equal(period_fit_step(fit, 0, NS_PER_SECOND).events_per_second, 1);
}

static void test_it_settles_under_a_load_that_comes_and_goes(void **state)
{
	struct period_fit fit = { 1000000 };
	unsigned changes = 0;

	for (int second = 0; second < 3600; second++) {
		const struct period_fit next = period_fit_step(fit, second % 10 ? 1000 : 90000000, NS_PER_SECOND);

		changes += next.events_per_second != fit.events_per_second;
		fit = next;
	}
	assert_in_range(changes, 1, 12);
	assert_int_equal(fit.events_per_second, 90000000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_flood_ends_at_once_and_a_small_change_is_ignored),
		cmocka_unit_test(test_it_settles_under_a_load_that_comes_and_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
