/* The pacing of branch records. */
#include "tests/unit/test.h"

#include "collector/live/sampler/burst.h"

static void test_bursts_make_up_for_their_pauses_within_the_kernels_limit(void **state)
{
	assert_int_equal(burst_frequency(99, 100000), 99 * BURST_SPACING);
	assert_int_equal(burst_frequency(999, 100000), 4000);
	assert_int_equal(burst_frequency(99, 1000), 500);
	assert_int_equal(burst_frequency(5000, 5000), 5000);
}

static void test_pauses_vary_around_the_spacing(void **state)
{
	struct bursts bursts = { .seed = 1 };
	int64_t total_ns = 0, least_ns = INT64_MAX, most_ns = 0;

	for (int i = 0; i < 10000; i++) {
		const int64_t pause_ns = bursts_pause_ns(&bursts);

		total_ns += pause_ns + BURST_NS;
		least_ns = MIN(least_ns, pause_ns);
		most_ns = MAX(most_ns, pause_ns);
	}
	assert_in_range(total_ns / 10000, 1980 * NS_PER_MS, 2020 * NS_PER_MS);
	assert_true(least_ns > 900 * NS_PER_MS && most_ns > 2 * least_ns);
}

static void test_costly_bursts_are_spaced_to_a_quarter_of_the_budget_and_close_up_again(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 1000; round++) {
		const int64_t cost_ns = (int64_t)(test_random(&seed) % (10 * BURST_NS));
		const double budget_cpus = 0.01 * (double)(1 + test_random(&seed) % 64);
		struct bursts bursts = { 0 };

		for (int burst = 0; burst < 3; burst++) {
			bursts_fit(&bursts, cost_ns, budget_cpus);

			const double use = (double)cost_ns / (double)(bursts_spacing(&bursts) * BURST_NS);
			assert_true(use <= budget_cpus / 4 && (!bursts.doublings || use > budget_cpus / 8));
		}
		for (unsigned left = bursts.doublings; left; left--)
			bursts_fit(&bursts, 0, budget_cpus);
		assert_int_equal(bursts_spacing(&bursts), BURST_SPACING);
		bursts_fit(&bursts, cost_ns, 0);
		assert_int_equal(bursts_spacing(&bursts), BURST_SPACING);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_bursts_make_up_for_their_pauses_within_the_kernels_limit),
		cmocka_unit_test(test_pauses_vary_around_the_spacing),
		cmocka_unit_test(test_costly_bursts_are_spaced_to_a_quarter_of_the_budget_and_close_up_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
