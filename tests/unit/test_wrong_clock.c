/* Upkeep under a wall clock that is wrong, with the age clock running as it does in a daemon. */
#include "store/reports.h"
#include "tests/unit/fake_merge.h"

#define TEN_SECONDS (10 * NS_PER_SECOND)
#define SAMPLES(life) fake_sql(&(life)->host, "SELECT count_sum(total) FROM chunk")

struct life {
	struct fake_host host;
	char path[32];
	int64_t now_ns;		 /* the true time */
	VEC(int64_t) sampled_ns; /* by address: each window samples one of its own */
};

static void pass(struct life *life)
{
	struct fake_host *host = &life->host;
	struct error err;

	store_begin(host->store, STORE_READ);

	const struct store_time now = store_tick(host->store, life->now_ns, life->now_ns + host->clock_error_ns);
	fake_commit(host);
	fake_check(upkeep_run(&host->upkeep, now, NULL, NULL, &err), &err);
}

static void restart(struct life *life, int64_t off_ns)
{
	fake_restart(&life->host, life->path, NULL);
	life->host.ticks = true;
	life->now_ns += off_ns;
	pass(life);
}

static void run_for(struct life *life, int64_t time_ns)
{
	for (const int64_t end_ns = life->now_ns + time_ns; life->now_ns < end_ns; pass(life))
		life->now_ns = MIN(life->now_ns + HOUR, end_ns);
}

/* Two windows, of a brief process. */
static void sample(struct life *life, uint64_t addresses)
{
	struct fake_host *host = &life->host;

	for (int i = 0; i < 2; i++) {
		fake_window(host, life->now_ns, TEN_SECONDS, 99);

		struct series *series =
			fake_series(host, fake_binary(host, 1), 0, NO_SUCH_PID, fake_ticks(life->now_ns), "tool");
		life->now_ns += TEN_SECONDS;
		for (uint64_t n = 0; n < addresses; n++) {
			window_count(host->window, series, COUNT_IP, life->sampled_ns.count, 0, 1, 1);
			vec_push(&life->sampled_ns, life->now_ns);
		}
		fake_flush(host);
	}
	pass(life);
}

static int set_up(void **state)
{
	struct life *life = *state = xcalloc(1, sizeof(*life));

	*life = (struct life){ .path = "/tmp/test_wrong_clock.XXXXXX", .now_ns = BOOT_NS + HOUR };
	close(mkstemp(life->path));
	fake_host_open(&life->host, life->path);
	life->host.ticks = true;
	return 0;
}

static int tear_down(void **state)
{
	struct life *life = *state;

	fake_host_close(&life->host);
	unlink(life->path);
	vec_clear(&life->sampled_ns);
	free(life);
	return 0;
}

/* How many of the samples whose true age is within a range are stored, and how many there were. */
static int64_t count_kept(struct life *life, int64_t least_age_ns, int64_t most_age_ns, int64_t *written)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };
	const int64_t first_ns = life->now_ns - most_age_ns, last_ns = life->now_ns - least_age_ns;
	int64_t kept = 0;

	store_begin(life->host.store, STORE_READ);
	store_read_profile(life->host.store, &(struct store_filter){ 0 }, &profile);
	fake_commit(&life->host);
	*written = 0;
	vec_each(time_ns, &life->sampled_ns)
		*written += *time_ns >= first_ns && *time_ns <= last_ns;
	vec_each(entry, &profile.kinds[COUNT_IP])
		kept += life->sampled_ns.items[entry->from] >= first_ns &&
			life->sampled_ns.items[entry->from] <= last_ns;
	return kept;
}

static void test_samples_stay_for_their_retention_whatever_the_date_and_then_go(void **state)
{
	static const int64_t errors_in_hours[] = { 3, -3, 960, -960, 24 * 3650, -24 * 19000 };
	struct life *life = *state;
	uint64_t seed = 15;
	int64_t written;

	life->host.clock_error_ns = -19000 * NS_PER_DAY;
	for (int i = 0; i < 90; i++) {
		sample(life, 1);
		run_for(life, (int64_t)(1 + pick(&seed, 20)) * HOUR);

		const int64_t kept = count_kept(life, 0, 30 * NS_PER_DAY, &written);
		assert_int_equal(kept, written);
		/* Beyond the retention: the rest of a day, and the hours that restarts have cost. */
		assert_int_equal(count_kept(life, 32 * NS_PER_DAY, 99 * NS_PER_DAY, &written), 0);
		life->host.clock_error_ns =
			i % 3 == 2 ? 0 : errors_in_hours[pick(&seed, ARRAY_SIZE(errors_in_hours))] * HOUR;
		if (pick(&seed, 3) == 0)
			restart(life, 0);
	}
	assert_true(written > 0);
}

static void test_a_wrong_date_coarsens_nothing_early_and_nothing_late(void **state)
{
	struct life *life = *state;

	for (int i = 0; i < 4; i++) {
		life->host.clock_error_ns = (int64_t[]){ 0, 40, -40, 0 }[i] * NS_PER_DAY;
		restart(life, 0);
		sample(life, 1);
		run_for(life, 40 * NS_PER_SECOND);
	}
	assert_int_equal(fake_sql(&life->host, "SELECT count(*) FROM time_window"), 8);
	assert_int_equal(fake_sql(&life->host, "SELECT count(*) FROM process WHERE pid > 0"), 8);
	run_for(life, 3 * HOUR);
	assert_int_equal(fake_sql(&life->host, "SELECT max(n) FROM (SELECT count(*) AS n FROM time_window"
					       " GROUP BY origin_id, end_ns / 86400000000000)"),
			 1);
	assert_int_equal(SAMPLES(life), 8);
}

static void test_time_in_which_the_host_was_off_counts_after_a_trial(void **state)
{
	struct life *life = *state;

	sample(life, 1);
	run_for(life, CLOCK_TRIAL_NS);
	restart(life, 40 * NS_PER_DAY);
	assert_int_equal(fake_disk(&life->host, "uncounted_seconds") / 86400, 40);
	sample(life, 1);
	/* It is switched off each night, and on the last day its clock is ahead. */
	for (int day = 0; day < 6; day++) {
		assert_int_equal(SAMPLES(life), 4);
		life->host.clock_error_ns = day == 5 ? 400 * NS_PER_DAY : 0;
		run_for(life, CLOCK_TRIAL_NS / 6);
		restart(life, 12 * HOUR);
	}
	assert_int_equal(SAMPLES(life), 2);
}

static void test_that_time_does_not_age_what_came_after_it(void **state)
{
	struct life *life = *state;

	sample(life, 1);
	run_for(life, CLOCK_TRIAL_NS);
	/* The long pause falls into the trial of a short one, and a clock that is behind breaks that trial off. */
	for (int i = 0; i < 4; i++) {
		life->host.clock_error_ns = i == 2 ? -100 * NS_PER_DAY : 0;
		restart(life, (int64_t[]){ 2 * HOUR, 40 * NS_PER_DAY, 0, 0 }[i]);
		sample(life, 1);
		run_for(life, i == 1 ? CLOCK_TRIAL_NS : HOUR);
	}
	assert_int_equal(SAMPLES(life), 10);
	run_for(life, CLOCK_TRIAL_NS);
	assert_int_equal(SAMPLES(life), 6);
	assert_int_equal(fake_disk(&life->host, "uncounted_seconds"), 0);
}

static void test_evidence_and_reports_outlast_a_clock_that_is_years_ahead(void **state)
{
	struct life *life = *state;
	struct fake_host *host = &life->host;
	struct mark mark = { 16, MARK_SAMPLE, BOOT_NS, BOOT_NS, 5 };
	const int64_t sampled = fake_binary(host, 1), gone = fake_binary(host, 2);

	sample(life, 1);
	store_begin(host->store, STORE_WRITE);
	store_unite_record(host->store, &(struct evidence_key){ gone, host->origin_id, EVIDENCE_SAMPLES, 1 },
			   &(struct stored_record){ BOOT_NS, .time_ns = BOOT_NS, .marks = { &mark, 1 } });
	store_put_report(host->store, sampled, "check", "1", &(struct bytes){ 0 });
	fake_commit(host);
	run_for(life, CLOCK_TRIAL_NS);
	host->clock_error_ns = 3650 * NS_PER_DAY;
	restart(life, 0);
	run_for(life, CLOCK_TRIAL_NS - HOUR);
	assert_int_equal(fake_sql(host, "SELECT count(*) FROM evidence, report"), 1);
}

static void test_the_cap_holds_and_takes_what_is_truly_oldest(void **state)
{
	struct life *life = *state;
	int64_t written;

	for (int i = 0; i < 12; i++) {
		life->host.clock_error_ns = (int64_t[]){ 40, 0, -40 }[i % 3] * NS_PER_DAY;
		life->host.config.max_bytes = MIB;
		sample(life, 20000);
		assert_true(fake_disk(&life->host, "bytes") <= life->host.config.max_bytes);
		run_for(life, i < 6 ? NS_PER_DAY : 2 * HOUR);

		const int64_t kept = SAMPLES(life);
		const int64_t oldest_ns = life->sampled_ns.items[life->sampled_ns.count - (size_t)kept];
		assert_int_equal(count_kept(life, 0, life->now_ns - oldest_ns, &written), kept);
	}
	assert_true(fake_disk(&life->host, "samples_dropped") > 0);
}

static void test_the_cache_keeps_what_was_used_last_after_a_clock_that_was_ahead(void **state)
{
	char folder[] = "/tmp/test_wrong_clock.XXXXXX";
	const struct cache cache = { mkdtemp(folder), 8 };
	CLEANUP(freep) char *first = xasprintf("%s/a", folder), *second = xasprintf("%s/b", folder);
	CLEANUP(closep) int fd = memory_file("four", 4);
	const struct timespec ahead = { clock_wall_ns() / NS_PER_SECOND + 40L * 86400 };
	struct error err;

	fake_check(cache_add(&cache, "a", CACHE_BINARY, fd, &err), &err);
	assert_int_equal(utimensat(AT_FDCWD, first, (struct timespec[]){ ahead, ahead }, 0), 0);
	fake_check(cache_add(&cache, "b", CACHE_BINARY, fd, &err), &err);
	cache_trim(&cache, 4);
	assert_int_equal(unlink(second), 0);
	assert_int_equal(rmdir(folder), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_samples_stay_for_their_retention_whatever_the_date_and_then_go),
		TEST(test_a_wrong_date_coarsens_nothing_early_and_nothing_late),
		TEST(test_time_in_which_the_host_was_off_counts_after_a_trial),
		TEST(test_that_time_does_not_age_what_came_after_it),
		TEST(test_evidence_and_reports_outlast_a_clock_that_is_years_ahead),
		TEST(test_the_cap_holds_and_takes_what_is_truly_oldest),
		cmocka_unit_test(test_the_cache_keeps_what_was_used_last_after_a_clock_that_was_ahead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
