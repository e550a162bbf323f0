#include "tests/unit/test.h"

#include <sched.h>
#include <stdatomic.h>

#include "common/base/side_job.h"

#define JOBS 20

static atomic_int running;

struct work {
	struct side_job job;
	int runs, at_once;
};

static void do_work(void *context)
{
	struct work *work = context;

	work->at_once = ++running;
	sched_yield();
	work->runs++;
	running--;
}

static void finish_all_in_reverse(const cpu_set_t *cpus)
{
	struct work works[JOBS];

	assert_int_equal(sched_setaffinity(0, sizeof(*cpus), cpus), 0);
	for (int i = 0; i < JOBS; i++) {
		works[i] = (struct work){ { do_work, &works[i] } };
		side_job_start(&works[i].job);
	}
	for (int i = JOBS; i--;) {
		side_job_finish(&works[i].job);
		side_job_finish(&works[i].job);
		assert_int_equal(works[i].runs, 1);
		assert_in_range(works[i].at_once, 1, CPU_COUNT(cpus) + 1);
	}
}

static void test_each_job_runs_once_even_without_a_spare_cpu(void **state)
{
	cpu_set_t all, one;

	assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	finish_all_in_reverse(&one);
	finish_all_in_reverse(&all);
}

static void test_a_job_without_a_thread_runs_only_if_it_is_needed(void **state)
{
	struct work work = { { do_work, &work } };

	side_job_cancel(&work.job);
	assert_int_equal(work.runs, 0);
	side_job_finish(&work.job);
	side_job_finish(&work.job);
	assert_int_equal(work.runs, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_job_runs_once_even_without_a_spare_cpu),
		cmocka_unit_test(test_a_job_without_a_thread_runs_only_if_it_is_needed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
