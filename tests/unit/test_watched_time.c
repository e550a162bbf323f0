/* Which time counts as watched: gaps, clocks and several hosts. */
#include "tests/unit/fake_coverage.h"

static void test_a_void_on_one_host_restarts_the_count_of_all(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x03, 0, 10);
	set_mark(world, 1, MARK_PROBE, T(0));
	watch(world, "b", 0x03, 0, 6);
	add_state(world, WATCH_OVER_TRAP_RATE, 6, 7);
	add_armed(world, "..", 7, 10);
	assert_string_equal(judge(world), "NX??????");
	assert_int_equal(hours_of(world, 0), 3);
	assert_status(world, 5, STATUS_BLIND, "on host b, the probes were hit too often");
	judge_within(world, 0, T(6));
	assert_int_equal(hours_of(world, 0), 6);
	assert_string_equal(judge_within(world, 0, T(6) + 1), "?X??????");

	add_state(world, WATCH_UNWATCHED_COPY, 10, 10);
	vec_push(&vec_last(&world->evidence)->copies, xstrdup("/srv/copy"));
	assert_string_equal(judge(world), "?X??????");
	assert_status(world, 0, STATUS_BLIND, "/srv/copy");
}

static void test_forgotten_evidence_voids_but_is_no_watch(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_PROBES, "b");
	add_state(world, WATCH_FORGOTTEN, 4, 4);
	judge(world);
	assert_status(world, 0, STATUS_NOT_WATCHED, "");
	watch(world, "a", 0x01, 0, 5);
	judge(world);
	assert_int_equal(hours_of(world, 0), 1);
	assert_int_equal(observed(world, "hosts"), 1);
}

static void test_a_void_that_goes_on_leaves_no_sliver_of_time(void **state)
{
	struct world *world = *state;
	struct watch_period *period = watch(world, "a", 0x01, 0, 2);

	period->end_ns += 1000;
	period->loaded_ns += 1000;
	add_record(world, EVIDENCE_PROBES, "a");
	add_state(world, WATCH_UNSEEN_START, 1, 2);
	assert_string_equal(judge(world), "????????");
	assert_status(world, 0, STATUS_NO_START, "restart the program");
}

static void test_a_clock_step_neither_hides_a_void_nor_makes_a_gap(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 20, 30);
	add_state(world, WATCH_ENDED, 30, 30);
	add_armed(world, ".", 0, 5);
	judge(world);
	assert_int_equal(observed(world, "blind_ns"), 0);

	/* The hours from 20 to 30 came before this, though their clock says otherwise. */
	add_record(world, EVIDENCE_PROBES, "b");
	add_state(world, WATCH_FAILED, 2, 3);
	add_armed(world, ".", 3, 40)->loaded_ns = 0;
	judge(world);
	assert_int_equal(hours_of(world, 0), 2);
}

static void test_no_more_counts_than_a_blind_host_has_watched_since(void **state)
{
	struct world *world = *state;

	/* Host b is either retired, or its clock is slow and it was blind a moment ago. */
	watch(world, "a", 0x01, 12, 30);
	add_record(world, EVIDENCE_PROBES, "b");
	add_state(world, WATCH_UNSEEN_START, 10, 11);
	assert_string_equal(judge(world), "????????");
	assert_status(world, 0, STATUS_NO_START, "add --since 1970-02-12T03:00:01Z");
	assert_string_equal(judge_within(world, T(11) + NS_PER_SECOND, 0), "N???????");
	assert_int_equal(hours_of(world, 0), 18);

	add_armed(world, ".", 11, 12)->loaded_ns = 0;
	assert_string_equal(judge(world), "????????");
	add_armed(world, ".", 12, 14);
	judge(world);
	assert_int_equal(hours_of(world, 0), 3);
	assert_status(world, 4, STATUS_BLIND, "only 3h counts");

	/* Setting its clock right adds nothing. */
	add_state(world, WATCH_ENDED, 14, 14);
	add_armed(world, ".", 199, 200);
	judge(world);
	assert_int_equal(hours_of(world, 0), 4);

	/* A host that is retired costs a day, not all time to come. */
	watch(world, "c", 0x01, 30, 199);
	judge(world);
	assert_int_equal(hours_of(world, 0), 200 - 11 - 24);
}

static void test_a_void_in_the_future_is_dated_by_what_followed_it(void **state)
{
	struct world *world = *state;
	const int now = (int)((clock_wall_ns() - T(0)) / HOUR), future = now + 1000;

	watch(world, "b", 0x01, now - 100, now);
	watch(world, "a", 0x01, now - 100, now - 50);
	vec_last(&world->evidence)->time_ns = T(now - 100);
	add_record(world, EVIDENCE_PROBES, "a");
	vec_last(&world->evidence)->time_ns = T(future);
	add_state(world, WATCH_UNSEEN_START, future, future + 1);
	assert_string_equal(judge(world), "????????");
	assert_status(world, 0, STATUS_NO_START, "in the future");

	watch(world, "a", 0x01, now - 49, now - 20);
	vec_last(&world->evidence)->time_ns = T(future) + 1;
	judge(world);
	assert_int_equal(hours_of(world, 0), 29);
	assert_int_equal(world->coverage.observed.restart.time_ns, T(now - 49));
	judge_within(world, 0, T(now - 40));
	assert_int_equal(hours_of(world, 0), 9);

	/* The same within one run. */
	add_state(world, WATCH_FAILED, future, future);
	assert_string_equal(judge(world), "????????");
	add_armed(world, ".", now - 10, now);
	judge(world);
	assert_int_equal(hours_of(world, 0), 10);
}

static void test_dates_in_the_future_hide_no_later_gap(void **state)
{
	struct world *world = *state;
	const int now = (int)((clock_wall_ns() - T(0)) / HOUR), future = now + 1000;

	watch(world, "a", 0x01, future, future + 1);
	add_state(world, WATCH_ENDED, future + 1, future + 1);
	add_armed(world, ".", now - 100, now - 50);
	watch(world, "a", 0x01, now - 10, now - 5);
	judge(world);
	assert_int_equal(hours_of(world, 0), 5);
	assert_string_equal(restart_cause(world), "down");

	add_record(world, EVIDENCE_SAMPLES, "a");
	set_mark(world, 1, MARK_SAMPLE, T(now - 1));
	vec_last(&world->evidence)->time_ns = T(now - 1);
	assert_string_equal(judge(world), "?X??????");
	assert_string_equal(restart_cause(world), "unwatched_build");
}

static void test_a_clock_that_is_set_back_brings_no_voided_time_back(void **state)
{
	struct world *world = *state;
	const int now = (int)((clock_wall_ns() - T(0)) / HOUR);

	watch(world, "a", 0x01, now - 100, now + 5);
	add_state(world, WATCH_FAILED, now + 5, now + 6);
	add_armed(world, ".", now - 1, now)->loaded_ns = 0;
	assert_string_equal(judge(world), "????????");
}

static void test_other_blind_time_is_tolerated_while_it_is_small(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 0, 10);
	watch(world, "a", 0x01, 12, 13);
	judge(world);
	assert_int_equal(hours_of(world, 0), 1);
	assert_string_equal(restart_cause(world), "down");
	assert_status(world, 5, STATUS_BLIND, "Keep the daemon running");

	add_armed(world, ".", 13, 50);
	add_state(world, WATCH_ENDED, 50, 50);
	watch(world, "a", 0x01, 100, 101);
	judge(world);
	assert_int_equal(hours_of(world, 0), 49);
	assert_int_equal(observed(world, "blind_ns"), 2 * HOUR);
	assert_string_equal(restart_cause(world), "");
}

static void test_a_start_with_the_clock_ahead_neither_voids_nor_adds_time(void **state)
{
	struct world *world = *state;
	const int future = (int)((clock_wall_ns() - T(0)) / HOUR) + 1000, now = future - 1000;

	watch(world, "a", 0x01, now - 100, now);
	watch(world, "a", 0x03, future, future + 2);
	assert_string_equal(judge(world), "N???????");
	assert_int_equal(hours_of(world, 0), 100);
}

static void test_a_young_watch_survives_a_restart_of_the_daemon(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 0, 1)->start_ns = T(1) - NS_PER_SECOND;
	watch(world, "a", 0x01, 1, 1);
	vec_last(&world->evidence)->periods.items->start_ns += 60 * NS_PER_SECOND;
	vec_last(&world->evidence)->periods.items->end_ns += 61 * NS_PER_SECOND;
	assert_string_equal(judge(world), "N???????");
	assert_int_equal(observed(world, "blind_ns"), 60 * NS_PER_SECOND);
}

static void test_hosts_add_up_but_the_calendar_does_not(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x07, 0, 4);
	watch(world, "b", 0x05, 2, 7);
	set_mark(world, 2, MARK_PROBE, T(3));
	add_record(world, EVIDENCE_SAMPLES, "a");
	set_mark(world, 7, MARK_SAMPLE, T(0));
	add_record(world, EVIDENCE_SAMPLES, "stray");
	set_mark(world, 7, MARK_SAMPLE, T(0));
	assert_string_equal(judge(world), "NNX????X");
	assert_int_equal(world->coverage.verdicts.items[0].watched_ns, 7 * HOUR);
	assert_int_equal(world->coverage.verdicts.items[0].host_watched_ns, 9 * HOUR);
	assert_int_equal(world->coverage.verdicts.items[1].watched_ns, 4 * HOUR);
	assert_true(has_caveat(world, "did not watch it: stray."));

	assert_string_equal(judge_within(world, T(5), T(6)), "N?X????X");
	assert_int_equal(world->coverage.verdicts.items[0].watched_ns, HOUR);
}

static void test_blind_time_is_told_by_cause(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 0, 1);
	add_record(world, EVIDENCE_PROBES, "a");
	add_state(world, WATCH_OVER_MEMORY, 3, 6);
	add_state(world, WATCH_OFF, 6, 6);
	add_armed(world, ".", 20, 21);
	add_state(world, WATCH_NO_FILE, 21, 25);
	watch(world, "a", 0x01, 22, 26);
	add_state(world, WATCH_OFF, 26, 26);
	judge(world);
	assert_int_equal(blind_hours(world, "down_ns"), 2);
	assert_int_equal(blind_hours(world, "memory_ns"), 3);
	assert_int_equal(blind_hours(world, "off_ns"), 14);
	assert_int_equal(blind_hours(world, "no_file_ns"), 1);
	assert_int_equal(observed(world, "blind_ns"), 20 * HOUR);
	assert_int_equal(observed(world, "watched_ns"), 4 * HOUR);
	assert_string_equal(restart_cause(world), "no_file");
}

/* A whole UTC day with that many runs of a second. T(8) is a midnight. */
static void add_day(struct world *world, const char *letters, int day, int runs)
{
	struct watch_period *period = add_armed(world, letters, 8 + 24 * day, 32 + 24 * day);

	period->starts = (uint64_t)runs;
	period->loaded_ns = runs * NS_PER_SECOND;
}

static void test_an_hourly_job_has_verdicts_after_a_week(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_PROBES, "a");
	set_mark(world, 7, MARK_PROBE, T(8));
	for (int day = 0; day < 7; day++) {
		add_day(world, day % 2 ? ". " : "..", day, 24);
		judge(world);
		assert_int_equal(hours_of(world, 0), day < 2 ? 0 : 24 * (day + 1));
		assert_status(world, 7 * 24, day < 6 ? STATUS_TOO_SHORT : STATUS_SUFFICIENT, "");
	}
	assert_int_equal(world->coverage.verdicts.items[0].watched_runs, 7 * 24);
	assert_int_equal(hours_of(world, 1), 4 * 24);
	assert_int_equal(world->coverage.verdicts.items[1].watched_runs, 4 * 24);

	/* Days without a run add nothing, and a void takes the runs with it. */
	add_day(world, "..", 7, 0);
	judge(world);
	assert_int_equal(hours_of(world, 0), 7 * 24);
	add_state(world, WATCH_FAILED, 200, 200);
	add_day(world, "..", 8, 24);
	judge(world);
	assert_int_equal(hours_of(world, 0), 0);
	for (int day = 9; day < 12; day++)
		add_day(world, "..", day, 24);
	judge(world);
	assert_int_equal(hours_of(world, 0), 4 * 24);
}

static void test_two_brief_runs_a_week_apart_give_no_verdict(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_PROBES, "a");
	for (int day = 0; day <= 7; day++)
		add_day(world, "..", day, day % 7 == 0);
	judge(world);
	assert_int_equal(world->coverage.verdicts.items[0].watched_ns, 2 * NS_PER_SECOND);
	assert_status(world, 1, STATUS_TOO_SHORT, "");
}

/* The truth is a bit for each of 64 hours in which some host had the binary loaded. */
static void test_calendar_time_never_passes_the_truth(void **state)
{
	struct world *world = *state;
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		int since = round & 2 ? (int)(test_random(&seed) % 64) : 0;
		bool exact = round & 1; /* always loaded, and no period within another */
		uint64_t truth = 0;

		evidence_list_clear(&world->evidence);
		for (int host = 0; host < 6; host++) {
			int from = (int)(test_random(&seed) % 44), length = exact ? 9 : (int)(test_random(&seed) % 20);
			uint64_t loaded = ((UINT64_C(1) << length) - 1) << from;

			loaded &= exact ? UINT64_MAX : test_random(&seed);
			truth |= loaded;
			add_record(world, EVIDENCE_PROBES, "a");
			add_period(world, (struct watch_period){ T(from), T(from + length), WATCH_ARMED,
								 __builtin_popcountll(loaded) * HOUR, 1 });
		}

		int64_t true_ns = __builtin_popcountll(truth >> since) * HOUR;
		int64_t found_ns = watch_time_of(&world->evidence, NULL, (struct time_span){ T(since), 0 }).calendar_ns;
		assert_in_range(found_ns, exact ? true_ns : 0, true_ns);
	}
}

enum {
	HOSTS = 3,
	HOURS = 100
};

struct model {
	int armed[HOURS], blind[HOURS]; /* how many hosts were */
	int void_hours;
};

static void add_random_host(struct world *world, struct model *model, const char *host, uint64_t *seed)
{
	watch(world, host, 0x01, 0, 1);
	model->armed[0]++;
	for (int hour = 1; hour < HOURS; hour += 2) {
		unsigned dice = (unsigned)(test_random(seed) % 200);

		if (hour == HOURS - 1 || dice > 24) {
			add_armed(world, ".", hour, hour + 1);
			model->armed[hour]++;
		} else if (dice == 0) {
			add_state(world, WATCH_OVER_MEMORY, hour, hour + 1);
			model->void_hours = MAX(model->void_hours, hour + 1);
		} else {
			if (dice % 4)
				add_state(world,
					  dice % 4 == 1	  ? WATCH_NO_FILE
					  : dice % 4 == 2 ? WATCH_OFF
							  : WATCH_ENDED,
					  hour, hour + (dice % 4 == 1));
			add_record(world, EVIDENCE_PROBES, host);
			model->blind[hour] += dice % 4 != 3;
		}
		if (hour + 1 < HOURS) {
			add_armed(world, ".", hour + 1, hour + 2);
			model->armed[hour + 1]++;
		}
	}
}

static void test_the_count_starts_as_early_as_the_rules_allow(void **state)
{
	struct world *world = *state;
	uint64_t seed = 2;

	for (int round = 0; round < 200; round++) {
		struct model model = { 0 };
		int armed = 0, blind = 0, expected = 0;

		evidence_list_clear(&world->evidence);
		for (int host = 0; host < HOSTS; host++)
			add_random_host(world, &model, (char[]){ (char)('a' + host), 0 }, &seed);
		for (int from = HOURS - 1; from >= model.void_hours; from--) {
			armed += model.armed[from];
			blind += model.blind[from];
			if (blind * 20 <= armed && (from == model.void_hours || model.blind[from - 1]))
				expected = armed;
		}
		judge(world);
		assert_int_equal(world->coverage.verdicts.items[0].host_watched_ns, expected * HOUR);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WORLD_TEST(test_a_void_on_one_host_restarts_the_count_of_all),
		WORLD_TEST(test_forgotten_evidence_voids_but_is_no_watch),
		WORLD_TEST(test_a_void_that_goes_on_leaves_no_sliver_of_time),
		WORLD_TEST(test_a_clock_step_neither_hides_a_void_nor_makes_a_gap),
		WORLD_TEST(test_no_more_counts_than_a_blind_host_has_watched_since),
		WORLD_TEST(test_a_void_in_the_future_is_dated_by_what_followed_it),
		WORLD_TEST(test_dates_in_the_future_hide_no_later_gap),
		WORLD_TEST(test_a_clock_that_is_set_back_brings_no_voided_time_back),
		WORLD_TEST(test_other_blind_time_is_tolerated_while_it_is_small),
		WORLD_TEST(test_a_start_with_the_clock_ahead_neither_voids_nor_adds_time),
		WORLD_TEST(test_a_young_watch_survives_a_restart_of_the_daemon),
		WORLD_TEST(test_hosts_add_up_but_the_calendar_does_not),
		WORLD_TEST(test_blind_time_is_told_by_cause),
		WORLD_TEST(test_an_hourly_job_has_verdicts_after_a_week),
		WORLD_TEST(test_two_brief_runs_a_week_apart_give_no_verdict),
		WORLD_TEST(test_calendar_time_never_passes_the_truth),
		WORLD_TEST(test_the_count_starts_as_early_as_the_rules_allow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
