#include "tests/unit/test.h"

#include <math.h>

#include "analysis/diff/gain.h"

#define TRIALS 1000
#define PERIOD 1e7

struct setting {
	size_t windows[SIDES];
	double samples; /* in a window of the before side, on average */
	double swing;	/* the standard deviation of the load's logarithm */
	double factor;	/* by which the after side costs more */
};

static double normal(uint64_t *seed)
{
	double sum = -6;

	for (int i = 0; i < 12; i++)
		sum += (double)(test_random(seed) % 10000) / 10000;
	return sum;
}

/* In how many trials the whole gains over 10%, and beyond noise. A window keeps half of the load of the one before. */
static unsigned count_alarms(struct setting setting)
{
	unsigned alarms = 0;
	uint64_t seed = 1;
	double level = 0;

	for (int trial = 0; trial < TRIALS; trial++) {
		struct diff_scale scale = { .independent = true };
		struct load_parts parts[SIDES] = { 0 };

		for (enum side side = 0; side < SIDES; side++) {
			for (size_t i = 0; i < setting.windows[side]; i++) {
				level = level / 2 + sqrt(0.75) * setting.swing * normal(&seed);

				const double mean = setting.samples * exp(level) * (side ? setting.factor : 1);
				const double count = MAX(round(mean + sqrt(mean) * normal(&seed)), 0);

				vec_push(&parts[side], { 10, count * PERIOD });
				amount_add(&scale.wholes[side], (struct amount){ (uint64_t)count, count * PERIOD });
				scale.lengths[side] += 10;
			}
		}
		scale.drift = diff_drift(parts);
		alarms += diff_gain(scale.wholes, &scale) > 10 && diff_gain_stands_out(scale.wholes, &scale);
		vec_clear(&parts[BEFORE]);
		vec_clear(&parts[AFTER]);
	}
	return alarms;
}

static void test_unchanged_work_rarely_alarms(void **state)
{
	static const struct setting settings[] = {
		{ { 1, 1 }, 30, 0, 1 },	     { { 2, 2 }, 100, 0, 1 },	   { { 60, 6 }, 20, 0, 1 },
		{ { 30, 30 }, 500, 0.3, 1 }, { { 360, 30 }, 500, 0.5, 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		assert_in_range(count_alarms(settings[i]), 0, TRIALS / 100);
}

static void test_a_regression_alarms(void **state)
{
	assert_in_range(count_alarms((struct setting){ { 30, 30 }, 500, 0.02, 1.15 }), TRIALS * 0.95, TRIALS);
	assert_in_range(count_alarms((struct setting){ { 30, 30 }, 500, 0.3, 3 }), TRIALS * 0.85, TRIALS);
}

static void test_a_varying_load_hides_no_new_function(void **state)
{
	const struct diff_scale scale = {
		.wholes = { { 1000, 1000 }, { 4000, 4000 } }, .lengths = { 10, 20 }, .drift = 2, .independent = true
	};
	const struct amount added[SIDES] = { { 0, 0 }, { 400, 400 } };

	assert_false(diff_gain_stands_out(scale.wholes, &scale));
	assert_true(diff_gain_stands_out(added, &scale));
	assert_float_equal(diff_gain(scale.wholes, &scale), 100, 1e-6);
	assert_float_equal(diff_gain(added, &scale), 20, 1e-6);
}

/* An hour in parts of a minute, of which `busy` in every 60 have the same burst of work. */
static bool bursts_stand_out(unsigned busy_before, unsigned busy_after)
{
	struct diff_scale scale = { .lengths = { 3600, 3600 }, .independent = true };
	struct load_parts parts[SIDES] = { 0 };

	for (enum side side = 0; side < SIDES; side++) {
		for (unsigned minute = 0; minute < 60; minute++) {
			const uint64_t count =
				minute * (side ? busy_after : busy_before) % 60 < (side ? busy_after : busy_before)
					? 500
					: 0;

			vec_push(&parts[side], { 60, (double)count * PERIOD });
			amount_add(&scale.wholes[side], (struct amount){ count, (double)count * PERIOD });
		}
	}
	scale.drift = diff_drift(parts);
	vec_clear(&parts[BEFORE]);
	vec_clear(&parts[AFTER]);
	return diff_gain_stands_out(scale.wholes, &scale);
}

static void test_rare_bursts_that_become_frequent_stand_out(void **state)
{
	assert_false(bursts_stand_out(1, 2));
	assert_false(bursts_stand_out(6, 7));
	assert_true(bursts_stand_out(1, 30));
	assert_true(bursts_stand_out(12, 60));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_unchanged_work_rarely_alarms),
		cmocka_unit_test(test_a_regression_alarms),
		cmocka_unit_test(test_rare_bursts_that_become_frequent_stand_out),
		cmocka_unit_test(test_a_varying_load_hides_no_new_function),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
