#include "daemon/watch/build/ledger.h"
#include "tests/unit/test.h"

#define NOON_NS (20000 * NS_PER_DAY + NS_PER_DAY / 2)

/* That many seconds after noon, on a wall clock that has been stepped. */
static struct moment at(int64_t seconds, int64_t step_seconds)
{
	return (struct moment){ seconds * NS_PER_SECOND, NOON_NS + (seconds + step_seconds) * NS_PER_SECOND };
}

static struct ledger armed_at(struct moment now)
{
	struct sites *sites = xcalloc(1, sizeof(*sites));
	struct ledger ledger;

	vec_push(sites, { 1, 1, SITE_ENTRY });

	struct roster roster = roster_over(sites);
	bitmap_set(&roster.armed, 0);
	ledger_init(&ledger);
	ledger_set_roster(&ledger, &roster);
	ledger_begin(&ledger, WATCH_ARMED, now);
	return ledger;
}

static void test_periods_end_at_midnight_and_keep_the_sum(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));
	int64_t loaded_ns = 0;

	ledger_extend(&ledger, at(2 * INT64_C(86400), 0), (struct ledger_progress){ NS_PER_DAY, 1 });
	assert_int_equal(ledger.entries.periods.count, 3);
	vec_each(period, &ledger.entries.periods) {
		assert_int_equal(period->start_ns / NS_PER_DAY, (period->end_ns - 1) / NS_PER_DAY);
		assert_true(period->loaded_ns <= period->end_ns - period->start_ns);
		assert_non_null(period->roster);
		loaded_ns += period->loaded_ns;
	}
	assert_int_equal(loaded_ns, NS_PER_DAY);
}

static void test_a_short_run_at_midnight_is_counted_where_its_time_is(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));

	ledger_extend(&ledger, at(86400 / 2 + 1, 0), (struct ledger_progress){ NS_PER_MS, 1 });
	assert_int_equal(ledger.entries.periods.count, 2);
	vec_each(period, &ledger.entries.periods)
		assert_int_equal(period->starts, period->loaded_ns / NS_PER_MS);
}

static void test_a_step_of_the_clock_adds_and_loses_no_time(void **state)
{
	for (int64_t step = -3600; step <= 3600; step += 7200) {
		CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));

		ledger_extend(&ledger, at(10, 0), (struct ledger_progress){ 10 * NS_PER_SECOND });
		ledger_extend(&ledger, at(20, step), (struct ledger_progress){ 10 * NS_PER_SECOND });

		const struct watch_period *periods = ledger.entries.periods.items;
		assert_int_equal(ledger.entries.periods.count, 3);
		assert_int_equal(periods[0].end_ns, at(10, 0).wall_ns);
		assert_int_equal(periods[1].state, WATCH_ENDED);
		assert_int_equal(periods[2].start_ns, at(10, step).wall_ns);
		assert_int_equal(periods[2].loaded_ns, 10 * NS_PER_SECOND);
	}
}

static void test_a_period_that_voids_never_ends_before_an_earlier_one(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));

	ledger_extend(&ledger, at(10, 0), (struct ledger_progress){ 10 * NS_PER_SECOND });
	ledger_begin(&ledger, WATCH_OVER_TRAP_RATE, at(20, -3600));
	ledger_extend(&ledger, at(30, -3600), (struct ledger_progress){ 10 * NS_PER_SECOND });
	assert_int_equal(vec_last(&ledger.entries.periods)->end_ns, at(10, 0).wall_ns);
	assert_int_equal(vec_last(&ledger.entries.periods)->loaded_ns, 0);
}

static void test_what_comes_during_a_flush_or_fails_in_one_stays_for_the_next(void **state)
{
	for (int stored = 0; stored <= 1; stored++) {
		CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));

		ledger_add_mark(&ledger, (struct mark){ 1, MARK_PROBE });
		ledger_begin(&ledger, WATCH_UNSEEN_START, at(10, 0));

		CLEANUP(ledger_entries_clear) struct ledger_entries copy = ledger_copy_entries(&ledger);
		ledger_add_mark(&ledger, (struct mark){ 1, MARK_PROBE });
		ledger_add_mark(&ledger, (struct mark){ 2, MARK_PROBE });
		ledger_settle(&ledger, &copy, stored);
		assert_int_equal(ledger.entries.marks.count, 2 - stored);
		assert_int_equal(vec_last(&ledger.entries.marks)->vaddr, 2);
		assert_int_equal(ledger.entries.first_position, stored);
		assert_int_equal(ledger.entries.periods.count, 2 - stored);
	}
}

static void test_a_restart_during_a_flush_is_not_taken_for_stored(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(0, 0));
	CLEANUP(ledger_entries_clear) struct ledger_entries copy = ledger_copy_entries(&ledger);

	ledger_restart(&ledger, at(10, 0));
	ledger_settle(&ledger, &copy, true);
	assert_int_not_equal(ledger.entries.run, copy.run);
	assert_int_equal(ledger.entries.restarted_ns, at(10, 0).wall_ns);
}

static bool is_armed(const struct ledger *ledger)
{
	return bitmap_get(&vec_last(&ledger->entries.periods)->roster->armed, 0);
}

static void test_a_roster_has_an_entry_that_ran_only_with_a_probe_or_a_mark_from_its_time(void **state)
{
	CLEANUP(ledger_clear) struct ledger ledger = armed_at(at(10, 0));

	ledger_add_run(&ledger, (struct mark){ 1, MARK_PROBE, at(5, 0).wall_ns, at(5, 0).wall_ns });
	assert_int_equal(ledger.entries.marks.items->last_ns, at(10, 0).wall_ns);
	ledger_extend(&ledger, at(86400, 0), (struct ledger_progress){ 0 });
	assert_true(is_armed(&ledger));
	ledger_begin(&ledger, WATCH_ARMED, at(86401, 0));
	assert_false(is_armed(&ledger));
	map_put(&ledger.dormant, 1, &ledger);
	ledger_begin(&ledger, WATCH_ARMED, at(86402, 0));
	assert_true(is_armed(&ledger));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_periods_end_at_midnight_and_keep_the_sum),
		cmocka_unit_test(test_a_short_run_at_midnight_is_counted_where_its_time_is),
		cmocka_unit_test(test_a_roster_has_an_entry_that_ran_only_with_a_probe_or_a_mark_from_its_time),
		cmocka_unit_test(test_a_step_of_the_clock_adds_and_loses_no_time),
		cmocka_unit_test(test_a_period_that_voids_never_ends_before_an_earlier_one),
		cmocka_unit_test(test_what_comes_during_a_flush_or_fails_in_one_stays_for_the_next),
		cmocka_unit_test(test_a_restart_during_a_flush_is_not_taken_for_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
