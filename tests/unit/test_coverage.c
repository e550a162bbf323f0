#include "tests/unit/test.h"

#include "analysis/coverage.h"
#include "analysis/watch_time.h"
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

	vec_push(marks, (struct mark){ ADDRESS(position), kinds, time_ns, kinds & MARK_RAN ? time_ns : 0,
				       kinds == MARK_SAMPLE });
	marks_normalize(marks);
}

/* Arms the functions whose bits are set, for one period that is loaded throughout and sees a start. */
static void watch(struct world *world, const char *host, unsigned armed, int from, int to)
{
	add_record(world, EVIDENCE_PROBES, host);
	add_period(world, (struct watch_period){ T(from), T(to), WATCH_ARMED, (to - from) * HOUR, 1 });
	for (uint32_t i = 0; i < FUNCTIONS; i++)
		if (armed >> i & 1)
			set_mark(world, i, MARK_ARMED, T(from));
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

static void test_samples_alone_call_nothing_dead(void **state)
{
	struct world *world = *state;

	add_record(world, EVIDENCE_SAMPLES, "a");
	set_mark(world, 1, MARK_SAMPLE, T(0));
	assert_string_equal(judge(world), "?X??????");
	assert_true(has_caveat(world, "not watched"));
}

static void test_proof_needs_loaded_time_and_a_start_after_arming(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 0, 1);

	struct watch_period *first = vec_last(&world->evidence)->periods.items;
	first->loaded_ns = 0;
	assert_string_equal(judge(world), "????????");
	assert_contains(world->coverage.verdicts.items[0].reason, "nothing has loaded");
	first->loaded_ns = HOUR;
	first->starts = 0;
	assert_string_equal(judge(world), "????????");
	assert_true(has_caveat(world, "restart"));
	first->starts = 1;
	set_mark(world, 1, MARK_ARMED, T(1));
	add_period(world, (struct watch_period){ T(1), T(3), WATCH_ARMED, 2 * HOUR, 0 });
	assert_string_equal(judge(world), "N???????");
	assert_contains(world->coverage.verdicts.items[1].reason, "restart");
	assert_int_equal(world->coverage.verdicts.items[0].watched_ns, 3 * HOUR);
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
	set_mark(world, 5, MARK_REFUSED, T(0));
	assert_string_equal(judge(world), "NX--");
}

static void test_probe_inside_a_function_proves_nothing(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x03, 0, 1);
	vec_last(&world->evidence)->marks.items[0].vaddr += 4;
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
	assert_true(has_caveat(world, "ran there: stray."));

	assert_string_equal(judge_within(world, T(5), T(6)), "N?X????X");
	assert_int_equal(world->coverage.verdicts.items[0].watched_ns, HOUR);
}

static void test_blind_time_is_told_by_cause(void **state)
{
	struct world *world = *state;

	watch(world, "a", 0x01, 0, 1);
	add_period(world, (struct watch_period){ T(3), T(6), WATCH_OVER_MEMORY, HOUR, 1 });
	add_period(world, (struct watch_period){ T(6), T(7), WATCH_OFF, 0, 0 });
	add_period(world, (struct watch_period){ T(20), T(21), WATCH_ARMED, HOUR, 0 });
	world->survey.has_dwarf = false;
	judge(world);

	const json_t *observed = world->coverage.observed, *blind = json_object_get(observed, "blind");
	assert_int_equal(json_get_count(blind, "down_ns"), 2 * HOUR);
	assert_int_equal(json_get_count(blind, "memory_ns"), 3 * HOUR);
	assert_int_equal(json_get_count(observed, "blind_ns"), 19 * HOUR);
	assert_int_equal(json_get_count(blind, "off_ns"), 14 * HOUR);
	assert_int_equal(json_get_count(observed, "watched_ns"), 2 * HOUR);
	assert_int_equal(json_get_count(observed, "starts"), 1);
	assert_true(has_caveat(world, "cannot tell what was inlined"));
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

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WORLD_TEST(test_samples_alone_call_nothing_dead),
		WORLD_TEST(test_proof_needs_loaded_time_and_a_start_after_arming),
		WORLD_TEST(test_parts_share_a_verdict),
		WORLD_TEST(test_probe_inside_a_function_proves_nothing),
		WORLD_TEST(test_inlined_unless_every_host_is_unentered),
		WORLD_TEST(test_instrumentation_holds_despite_obstacles_and_inlining),
		WORLD_TEST(test_hosts_add_up_but_the_calendar_does_not),
		WORLD_TEST(test_blind_time_is_told_by_cause),
		WORLD_TEST(test_calendar_time_never_passes_the_truth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
