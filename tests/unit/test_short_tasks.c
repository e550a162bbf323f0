#include "collector/live/sampler/short_tasks.h"
#include "tests/unit/test.h"

#define FINE_PERIOD 250
#define PERIOD 10000

static unsigned sample(struct short_tasks *tasks, int32_t tid)
{
	return short_tasks_thin(tasks, &(struct perf_record){ .tid = tid, .sample.period = FINE_PERIOD }, 0, PERIOD);
}

static void test_tasks_in_step_with_the_period_get_their_shares(void **state)
{
	struct short_tasks tasks = { 0 };
	unsigned brief = 0, lasting = 0;

	short_tasks_start(&tasks, 4000, 1);
	tasks.random = 1;
	/* Each round is one period. The new task's 9 samples stand for 9.5, which is 23.75% of it. */
	for (int32_t tid = 2; tid < 10002; tid++) {
		short_tasks_follow(&tasks, &(struct perf_record){ .type = RECORD_FORK, .tid = tid });
		for (int i = 0; i < 9; i++)
			brief += sample(&tasks, tid);
		short_tasks_follow(&tasks, &(struct perf_record){ .type = RECORD_EXIT, .tid = tid });
		for (int i = 0; i < 30 + tid % 2; i++)
			lasting += sample(&tasks, 1);
	}
	assert_in_range(brief + lasting, 9999, 10001);
	assert_in_range(brief, 2200, 2550);
	assert_int_equal(tasks.new_threads.count, 0);
	short_tasks_clear(&tasks);
}

static void test_the_fine_rate_ends_soon_after_the_last_new_task(void **state)
{
	struct short_tasks tasks = { 0 };
	const unsigned forks[] = { 0, 1, 1000 }, samples[] = { 8000, 1000, 8000 };

	short_tasks_start(&tasks, 4000, 1);
	for (size_t i = 0; i < ARRAY_SIZE(forks); i++) {
		unsigned taken = 0;

		for (unsigned left = forks[i]; left; left--)
			short_tasks_follow(&tasks, &(struct perf_record){ .type = RECORD_FORK, .tid = 2 });
		for (; short_tasks_wanted(&tasks); taken++)
			sample(&tasks, 1);
		assert_int_equal(taken, samples[i]);
	}
	short_tasks_clear(&tasks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_tasks_in_step_with_the_period_get_their_shares),
		cmocka_unit_test(test_the_fine_rate_ends_soon_after_the_last_new_task),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
