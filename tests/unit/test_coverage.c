#include "tests/unit/test.h"

#include "analysis/coverage/deadcode/sufficiency.h"
#include "tests/unit/pool.h"

#define HOUR (3600 * NS_PER_SECOND)
#define T(hours) ((1000 + (hours)) * HOUR)
#define ADDRESS(position) (0x1000 + 0x10 * (uint64_t)(position))
#define FUNCTIONS 8

struct world {
	struct survey survey;
	struct evidence_list evidence;
	struct coverage coverage;
};

static int make_world(void **state)
{
	struct world *world = *state = xcalloc(1, sizeof(*world));

	world->survey = (struct survey){ .has_symbols = true, .has_dwarf = true };
	bytes_append(&world->survey.strings, "", 1);
	for (uint32_t i = 0; i < FUNCTIONS; i++)
		vec_push(&world->survey.functions,
			 (struct surveyed_function){
				 .vaddr = ADDRESS(i), .size = 0x10, .leader = i, .flags = SURVEYED_HAS_DWARF });
	return 0;
}

static int free_world(void **state)
{
	struct world *world = *state;

	coverage_clear(&world->coverage);
	evidence_list_clear(&world->evidence);
	survey_clear(&world->survey);
	free(world);
	return 0;
}

/* Marks and periods go to the latest record. */
static void add_record(struct world *world, enum evidence_source source, const char *host)
{
	vec_push(&world->evidence,
		 (struct evidence){ .source = source, .host_id = xstrdup(host), .host_name = xstrdup(host) });
}

static void add_period(struct world *world, struct watch_period period)
{
	vec_push(&vec_last(&world->evidence)->periods, period);
}

static void set_mark(struct world *world, uint32_t position, uint8_t kinds, int64_t time_ns)
{
	struct marks *marks = &vec_last(&world->evidence)->marks;

	vec_push(marks, (struct mark){ ADDRESS(position), kinds, time_ns, time_ns, kinds == MARK_SAMPLE });
	marks_normalize(marks);
}

/* One period of the latest record, loaded throughout. The letters are those of pool_roster(). */
static struct watch_period *add_armed(struct world *world, const char *letters, int from, int to)
{
	add_period(world, (struct watch_period){ T(from), T(to), WATCH_ARMED, (to - from) * HOUR, 1,
						 .roster = pool_roster(&world->evidence, ADDRESS(0), letters) });
	return vec_last(&vec_last(&world->evidence)->periods);
}

static void add_state(struct world *world, enum watch_state state, int from, int to)
{
	add_period(world, (struct watch_period){ T(from), T(to), state });
}

/* A run that arms the functions whose bits are set. */
static struct watch_period *watch(struct world *world, const char *host, unsigned armed, int from, int to)
{
	char letters[FUNCTIONS + 1] = "";

	for (uint32_t i = 0; i < FUNCTIONS; i++)
		letters[i] = armed >> i & 1 ? '.' : ' ';
	add_record(world, EVIDENCE_PROBES, host);
	return add_armed(world, letters, from, to);
}

static void inline_into(struct world *world, uint32_t guest, uint32_t host)
{
	world->survey.functions.items[guest].first_host = (uint32_t)world->survey.hosts.count;
	world->survey.functions.items[guest].host_count = 1;
	vec_push(&world->survey.hosts, host);
}

/* A letter for each verdict: eXecuted, Never entered, Inlined, Maybe inlined, unseen (?) or unwatchable (-). */
static const char *judge_within(struct world *world, int64_t since_ns, int64_t until_ns)
{
	CLEANUP(evidence_list_clear) struct evidence_list pooled = pool_evidence(&world->evidence);
	static char letters[FUNCTIONS + 1];
	size_t count = 0;

	coverage_clear(&world->coverage);
	coverage_judge(&world->survey, &pooled, since_ns, until_ns, &world->coverage);
	vec_each(verdict, &world->coverage.verdicts)
		letters[count++] = "XNI?-M"[verdict->maybe ? COVERAGE_STATES : verdict->state];
	letters[count] = 0;
	return letters;
}

static const char *judge(struct world *world)
{
	return judge_within(world, 0, 0);
}

static bool has_caveat(const struct world *world, const char *part)
{
	CLEANUP(freep) char *text = json_dumps(json_object_get(world->coverage.observed, "caveats"), 0);

	return strstr(text, part);
}

static int64_t hours_of(const struct world *world, size_t position)
{
	return world->coverage.verdicts.items[position].watched_ns / HOUR;
}

static uint64_t blind_hours(const struct world *world, const char *key)
{
	return json_get_count(json_object_get(world->coverage.observed, "blind"), key) / HOUR;
}

static const char *restart_cause(const struct world *world)
{
	return json_get_text(json_object_get(world->coverage.observed, "restart"), "cause");
}

static void assert_status(const struct world *world, int min_hours, const char *status, const char *part)
{
	json_auto_t *evidence =
		sufficiency_describe(&world->coverage, (struct source_use[FUNCTIONS]){ 0 }, min_hours * HOUR);

	assert_string_equal(json_get_text(evidence, "status"), status);
	assert_contains(json_get_text(evidence, "message"), part);
}

static void test_samples_alone_call_nothing_dead(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_SAMPLES, "a");
	set_mark(world, 1, MARK_SAMPLE, T(0));
	assert_string_equal(judge(world), "?X??????");
	assert_true(has_caveat(world, "not watched"));
}

static void test_time_is_that_of_the_periods_that_armed_the_function(void **state)
{
	struct world *world = *state;
	struct watch_period *first = watch(world, "a", 0x01, 0, 1);

	first->loaded_ns = 0;
	assert_string_equal(judge(world), "????????");
	assert_contains(world->coverage.verdicts.items[0].reason, "nothing has loaded");
	assert_status(world, 0, "no-start", "restart");
	first->loaded_ns = HOUR;
	add_armed(world, "..", 1, 3)->starts = 0;
	assert_string_equal(judge(world), "NN??????");
	assert_int_equal(hours_of(world, 0), 3);
	assert_int_equal(hours_of(world, 1), 2);
	assert_status(world, 3, "sufficient", "");
	assert_status(world, 4, "too-short", "another 1h");
}

static void test_a_probe_that_some_process_lacked_gives_no_verdict(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0xff, 0, 2);
	set_mark(world, 0, MARK_LOST, T(0));
	watch(world, "a", 0xff, 2, 9);
	add_record(world, EVIDENCE_PROBES, "b");
	add_armed(world, ".r", 0, 4);
	assert_string_equal(judge(world), "--NNNNNN");
	assert_string_equal(judge_within(world, T(1), 0), "--NNNNNN");
	assert_string_equal(judge_within(world, T(3), 0), "N-NNNNNN");
	assert_string_equal(judge_within(world, T(5), 0), "NNNNNNNN");
	for (uint32_t i = 2; i < FUNCTIONS; i++)
		set_mark(world, i, MARK_PROBE, T(0));
	judge(world);
	assert_status(world, 0, "incomplete", "could not be watched");
}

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
	assert_status(world, 5, "blind", "on host b, the probes were hit too often");
	judge_within(world, 0, T(6));
	assert_int_equal(hours_of(world, 0), 6);
	assert_string_equal(judge_within(world, 0, T(6) + 1), "?X??????");

	add_state(world, WATCH_UNWATCHED_COPY, 10, 10);
	vec_push(&vec_last(&world->evidence)->copies, xstrdup("/srv/copy"));
	assert_string_equal(judge(world), "?X??????");
	assert_status(world, 0, "blind", "/srv/copy");
}

static void test_forgotten_evidence_voids_but_is_no_watch(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_PROBES, "b");
	add_state(world, WATCH_FORGOTTEN, 4, 4);
	judge(world);
	assert_status(world, 0, "not-watched", "");
	watch(world, "a", 0x01, 0, 5);
	judge(world);
	assert_int_equal(hours_of(world, 0), 1);
	assert_int_equal(json_get_count(world->coverage.observed, "hosts"), 1);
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
	assert_status(world, 0, "no-start", "restart the program");
}

static void test_a_clock_step_neither_hides_a_void_nor_makes_a_gap(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 20, 30);
	add_state(world, WATCH_ENDED, 30, 30);
	add_armed(world, ".", 0, 5);
	judge(world);
	assert_int_equal(json_get_count(world->coverage.observed, "blind_ns"), 0);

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
	assert_status(world, 0, "no-start", "add --since 1970-02-12T03:00:01Z");
	assert_string_equal(judge_within(world, T(11) + NS_PER_SECOND, 0), "N???????");
	assert_int_equal(hours_of(world, 0), 18);

	add_armed(world, ".", 11, 12)->loaded_ns = 0;
	assert_string_equal(judge(world), "????????");
	add_armed(world, ".", 12, 14);
	judge(world);
	assert_int_equal(hours_of(world, 0), 3);
	assert_status(world, 4, "blind", "only 3h counts");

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
	assert_status(world, 0, "no-start", "in the future");

	watch(world, "a", 0x01, now - 49, now - 20);
	vec_last(&world->evidence)->time_ns = T(future) + 1;
	judge(world);
	assert_int_equal(hours_of(world, 0), 29);
	assert_int_equal(json_get_count(json_object_get(world->coverage.observed, "restart"), "time_ns"), T(now - 49));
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
	assert_status(world, 5, "blind", "Keep the daemon running");

	add_armed(world, ".", 13, 50);
	add_state(world, WATCH_ENDED, 50, 50);
	watch(world, "a", 0x01, 100, 101);
	judge(world);
	assert_int_equal(hours_of(world, 0), 49);
	assert_int_equal(json_get_count(world->coverage.observed, "blind_ns"), 2 * HOUR);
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
	assert_int_equal(json_get_count(world->coverage.observed, "blind_ns"), 60 * NS_PER_SECOND);
}

static void test_unknown_inlining_gives_a_verdict_on_machine_code_only(void **state)
{
	struct world *world = *state;

	vec_each(function, &world->survey.functions)
		function->flags |= SURVEYED_INLINING_UNKNOWN;
	watch(world, "a", 0xff, 0, 1);
	set_mark(world, 0, MARK_PROBE, T(0));
	assert_string_equal(judge(world), "XNNNNNNN");
	assert_status(world, 0, "no-debug-info", "debug information");
	watch(world, "b", 0x02, 0, 1);
	vec_last(&world->evidence)->source = EVIDENCE_INSTRUMENTATION;
	judge(world);
	assert_false(world->coverage.verdicts.items[1].machine_code_only);
	assert_true(world->coverage.verdicts.items[2].machine_code_only);
}

static void test_parts_share_a_verdict(void **state)
{
	struct world *world = *state;
	struct surveyed_function *functions = world->survey.functions.items;

	for (uint32_t i = 0; i < FUNCTIONS; i += 2)
		functions[i].leader = i + 1;
	functions[0].obstacle = functions[2].obstacle = OBSTACLE_COLD_PART;
	functions[6].obstacle = OBSTACLE_INSTRUCTION;
	watch(world, "a", 0xaa, 0, 1);
	set_mark(world, 2, MARK_SAMPLE, T(0));
	assert_string_equal(judge(world), "NX?-");
	assert_int_equal(world->coverage.verdicts.items[0].size, 0x20);

	json_auto_t *described = verdict_describe(&world->coverage, world->coverage.verdicts.items);
	assert_int_equal(json_array_size(json_object_get(described, "parts")), 2);

	/* Two hosts that each watch one entry prove nothing together. */
	watch(world, "b", 0x10, 0, 1);
	assert_string_equal(judge(world), "NX?-");
	add_armed(world, "     r", 1, 2);
	assert_string_equal(judge(world), "NX--");
}

static void test_probe_inside_a_function_proves_nothing(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x03, 0, 1)->roster->sites->items[0].vaddr += 4;
	assert_string_equal(judge(world), "?N??????");
}

static void test_inlined_unless_every_host_is_unentered(void **state)
{
	struct world *world = *state;

	inline_into(world, 0, 1);
	inline_into(world, 1, 2);
	inline_into(world, 3, 4);
	inline_into(world, 5, 6);
	inline_into(world, 6, 5);
	world->survey.functions.items[7].flags |= SURVEYED_MAY_BE_INLINED;
	watch(world, "a", 0xef, 0, 1);
	set_mark(world, 2, MARK_PROBE, T(0));
	assert_string_equal(judge(world), "MIXI?NNM");

	watch(world, "b", 0x20, 1, 5);
	judge(world);
	assert_int_equal(world->coverage.verdicts.items[5].watched_ns, HOUR);
}

static void test_instrumentation_holds_despite_obstacles_and_inlining(void **state)
{
	struct world *world = *state;

	world->survey.functions.items[0].obstacle = OBSTACLE_INSTRUCTION;
	world->survey.functions.items[7].leader = 6;
	inline_into(world, 1, 2);
	watch(world, "a", 0x43, 0, 1);
	vec_last(&world->evidence)->source = EVIDENCE_INSTRUMENTATION;
	set_mark(world, 2, MARK_INSTRUMENTATION, T(0));
	watch(world, "b", 0x02, 1, 9);
	assert_string_equal(judge(world), "NNX???N");
	assert_int_equal(world->coverage.verdicts.items[1].watched_ns, HOUR);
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
	assert_int_equal(json_get_count(world->coverage.observed, "blind_ns"), 20 * HOUR);
	assert_int_equal(json_get_count(world->coverage.observed, "watched_ns"), 4 * HOUR);
	assert_string_equal(restart_cause(world), "no_file");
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

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WORLD_TEST(test_samples_alone_call_nothing_dead),
		WORLD_TEST(test_time_is_that_of_the_periods_that_armed_the_function),
		WORLD_TEST(test_a_probe_that_some_process_lacked_gives_no_verdict),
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
		WORLD_TEST(test_unknown_inlining_gives_a_verdict_on_machine_code_only),
		WORLD_TEST(test_parts_share_a_verdict),
		WORLD_TEST(test_probe_inside_a_function_proves_nothing),
		WORLD_TEST(test_inlined_unless_every_host_is_unentered),
		WORLD_TEST(test_instrumentation_holds_despite_obstacles_and_inlining),
		WORLD_TEST(test_hosts_add_up_but_the_calendar_does_not),
		WORLD_TEST(test_blind_time_is_told_by_cause),
		WORLD_TEST(test_calendar_time_never_passes_the_truth),
		WORLD_TEST(test_the_count_starts_as_early_as_the_rules_allow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
