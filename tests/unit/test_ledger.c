#include "daemon/watch/ledger.h"
#include "tests/unit/test.h"

#define NOON_NS (20000 * NS_PER_DAY + NS_PER_DAY / 2)

/* That many seconds after noon, on a wall clock that has been stepped. */
static struct moment at(int64_t seconds, int64_t step_seconds)
{
	return (struct moment){ seconds * NS_PER_SECOND, NOON_NS + (seconds + step_seconds) * NS_PER_SECOND };
}

/* Arms the addresses from 1 to `count`. */
static void arm(struct ledger *ledger, uint64_t count, struct moment now)
{
	CLEANUP(marks_clear) struct marks probed = { 0 };

	for (uint64_t vaddr = 1; vaddr <= count; vaddr++)
		vec_push(&probed, { vaddr, MARK_ARMED });
	ledger_arm(ledger, &probed, now);
}

static void test_periods_end_at_midnight_and_keep_the_sum(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = { 0 };
	int64_t loaded_ns = 0;

	arm(&ledger, 1, at(0, 0));
	ledger_extend(&ledger, at(2 * INT64_C(86400), 0), NS_PER_DAY, 1);
	assert_int_equal(ledger.periods.count, 3);
	vec_each(period, &ledger.periods) {
		assert_int_equal(period->start_ns / NS_PER_DAY, (period->end_ns - 1) / NS_PER_DAY);
		assert_true(period->loaded_ns <= period->end_ns - period->start_ns);
		loaded_ns += period->loaded_ns;
	}
	assert_int_equal(loaded_ns, NS_PER_DAY);
}

static void test_a_step_of_the_clock_adds_no_time(void **state)
{
	for (int64_t step = -3600; step <= 3600; step += 7200) {
		CLEANUP(ledger_clear) struct ledger ledger = { 0 };

		arm(&ledger, 1, at(0, 0));
		ledger_extend(&ledger, at(10, 0), 10 * NS_PER_SECOND, 0);
		ledger_extend(&ledger, at(20, step), 10 * NS_PER_SECOND, 0);
		assert_int_equal(ledger.periods.count, 2);
		assert_int_equal(ledger.periods.items[0].end_ns, at(10, 0).wall_ns);
		assert_int_equal(ledger.periods.items[1].start_ns, at(20, step).wall_ns);
		assert_int_equal(ledger.periods.items[1].loaded_ns, 0);
	}
}

static void test_a_mark_covers_only_periods_in_which_it_was_armed(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = { 0 };

	arm(&ledger, 2, at(0, 0));
	arm(&ledger, 1, at(10, 0));
	assert_null(ledger_find(&ledger, 2));
	arm(&ledger, 2, at(20, -3600));
	assert_int_equal(ledger_find(&ledger, 1)->first_ns, NOON_NS);
	assert_true(ledger_find(&ledger, 2)->first_ns > at(10, 0).wall_ns);
}

static void test_a_back_off_takes_back_only_recent_starts(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = { 0 };

	arm(&ledger, 1, at(0, 0));
	for (int64_t seconds = 10; seconds <= 300; seconds += 10)
		ledger_extend(&ledger, at(seconds, 0), 0, seconds == 10 || seconds == 250);
	ledger_doubt_starts(&ledger);
	assert_int_equal(ledger.periods.items[0].starts, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_periods_end_at_midnight_and_keep_the_sum),
		cmocka_unit_test(test_a_step_of_the_clock_adds_no_time),
		cmocka_unit_test(test_a_mark_covers_only_periods_in_which_it_was_armed),
		cmocka_unit_test(test_a_back_off_takes_back_only_recent_starts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
