#include "tests/unit/test.h"

#include "analysis/coverage/lineage.h"
#include "tests/unit/pool.h"
#include "worker/coverage/describe.h"

#define HOUR (3600 * NS_PER_SECOND)
#define T(hours) ((1000 + (hours)) * HOUR)

struct build {
	struct survey survey;
	struct evidence_list records, pooled;
	struct coverage coverage;
};

struct program {
	struct build builds[4]; /* the first is the subject */
	size_t count;
	enum relation relation; /* of all the others */
};

static int make_program(void **state)
{
	struct program *program = *state = xcalloc(1, sizeof(*program));

	program->relation = RELATION_BUILD;
	return 0;
}

static int free_program(void **state)
{
	struct program *program = *state;

	for (struct build *build = program->builds; build < program->builds + program->count; build++) {
		coverage_clear(&build->coverage);
		evidence_list_clear(&build->records);
		evidence_list_clear(&build->pooled);
		survey_clear(&build->survey);
	}
	free(program);
	return 0;
}

static uint32_t add_string(struct survey *survey, const char *text, size_t length)
{
	uint32_t offset = (uint32_t)survey->strings.count;

	bytes_append(&survey->strings, text, length);
	bytes_append(&survey->strings, "", 1);
	return length ? offset : 0;
}

/* Words of the form name, or name@file for a static. */
static struct build *add_build(struct program *program, const char *words)
{
	struct build *build = &program->builds[program->count++];
	struct survey *survey = &build->survey;

	*survey = (struct survey){ .has_symbols = true, .has_dwarf = true };
	add_string(survey, "", 0);
	for (uint32_t i = 0; *words; i++) {
		size_t length = strcspn(words, " "), name_length = strcspn(words, " @");
		bool local = name_length < length;
		uint32_t name = add_string(survey, words, name_length);
		uint32_t file = local ? add_string(survey, words + name_length + 1, length - name_length - 1) : 0;

		vec_push(&survey->functions, { .vaddr = 0x10 * (i + 1ULL),
					       .size = 0x10,
					       .name = name,
					       .source_name = name,
					       .file = file,
					       .leader = i,
					       .flags = local ? SURVEYED_LOCAL : 0 });
		words += length + (words[length] == ' ');
	}
	return build;
}

/* A letter for each function: x ran, . armed, r refused. */
static struct watch_period *watch(struct build *build, const char *host, int from, int to, const char *letters)
{
	struct evidence record = { EVIDENCE_PROBES, xstrdup(host), xstrdup(host) };

	vec_push(&record.periods, { T(from), T(to), WATCH_ARMED, (to - from) * HOUR, 1,
				    .roster = pool_roster(&build->records, 0x10, letters) });
	vec_push(&record.periods, { T(to), T(to), WATCH_ENDED });
	for (size_t i = 0; letters[i]; i++)
		if (letters[i] == 'x')
			vec_push(&record.marks, { 0x10 * (i + 1), MARK_PROBE, T(from), T(from) });
	vec_push(&build->records, record);
	return record.periods.items;
}

/* Of its first function. */
static void sample(struct build *build, const char *host, int from, int to)
{
	struct evidence record = { EVIDENCE_SAMPLES, xstrdup(host), xstrdup(host) };

	vec_push(&record.marks, { 0x10, MARK_SAMPLE, T(from), T(to), 1 });
	vec_push(&build->records, record);
}

static struct lineage_build loaded(struct build *build)
{
	evidence_list_clear(&build->pooled);
	build->pooled = pool_evidence(&build->records);
	return (struct lineage_build){ "/app", "", &build->survey, &build->pooled };
}

/* For each function of the subject, a letter for its state, m for machine code only, or the hours that it was dead. */
static const char *follow_within(struct program *program, struct time_span span)
{
	struct lineage_build build = loaded(program->builds);
	CLEANUP(lineage_freep) struct lineage *lineage = lineage_new(&build, span);
	bool wanted[ARRAY_SIZE(program->builds)] = { 0 };
	static char letters[16];

	for (size_t i = 1; i < program->count; i++) {
		build = loaded(&program->builds[i]);
		wanted[i] = lineage_meet(lineage, &build, program->relation);
	}
	lineage_start(lineage, &program->builds->coverage);
	for (size_t i = 1; i < program->count; i++) {
		build = loaded(&program->builds[i]);
		if (wanted[i])
			lineage_add(lineage, &build);
	}
	lineage_finish(lineage);
	memset(letters, 0, sizeof(letters));
	vec_each(verdict, &program->builds->coverage.verdicts)
		letters[strlen(letters)] =
			(char)(verdict->machine_code_only		  ? 'm'
			       : verdict->state == COVERAGE_NEVER_ENTERED ? '0' + verdict->watched_ns / HOUR
									  : "x.i?w"[verdict->state]);
	return letters;
}

static const char *follow(struct program *program, int64_t since_ns)
{
	return follow_within(program, (struct time_span){ since_ns });
}

static uint64_t observed(const struct program *program, const char *key)
{
	json_auto_t *described = observed_describe(&program->builds->coverage);

	return json_get_count(described, key);
}

static void test_time_adds_up_only_over_the_builds_that_have_the_function(void **state)
{
	struct program *program = *state;

	watch(add_build(program, "main old back new woke"), "a", 5, 7, "x....");
	watch(add_build(program, "main old woke"), "a", 3, 6, "x.x");
	watch(add_build(program, "main gone back old"), "a", 0, 2, "x...");
	watch(&program->builds[2], "b", 0, 1, "x...");
	assert_string_equal(follow(program, 0), "x642x");
	assert_int_equal(program->builds->coverage.verdicts.items[1].host_watched_ns, 8 * HOUR);
	assert_int_equal(observed(program, "watched_ns"), 6 * HOUR);
	assert_int_equal(observed(program, "hosts"), 2);
	assert_int_equal(observed(program, "blind_ns"), 0);

	assert_string_equal(follow(program, T(4)), "x322x");
	assert_string_equal(follow(program, T(6) + 1), "x0000");
}

static void test_a_host_that_ran_nothing_costs_the_others_nothing(void **state)
{
	struct program *program = *state;

	for (int day = 2; day >= 0; day--) {
		struct build *build = add_build(program, "main idle");

		watch(build, "a", 2 * day, 2 * day + 2, "x.");
		watch(build, "b", 2 * day, 2 * day + 2, "x.")->loaded_ns = 0;
	}
	assert_string_equal(follow(program, 0), "x6");
}

static void test_a_doubt_in_any_build_rules_out_never_entered(void **state)
{
	struct program *program = *state;
	struct build *now = add_build(program, "main refused small vanished idle"), *old;

	watch(now, "a", 1, 2, "x....");
	watch(old = add_build(program, "main refused small idle"), "a", 0, 1, "xr..");
	old->survey.functions.items[2].flags |= SURVEYED_MAY_BE_INLINED;
	vec_push(&old->survey.only_inlined,
		 survey_inlining_keys(&now->survey, &now->survey.functions.items[3]).keys[0]);
	assert_string_equal(follow(program, 0), "xwii2");
}

static void test_a_build_that_has_not_started_yet_keeps_the_verdicts(void **state)
{
	struct program *program = *state;
	struct build *now = add_build(program, "main idle new small");
	struct watch_period *period = watch(now, "a", 3, 4, "....");

	period->starts = period->loaded_ns = 0;
	now->survey.functions.items[3].flags |= SURVEYED_MAY_BE_INLINED;
	watch(add_build(program, "main idle small"), "a", 0, 3, "x..");
	assert_string_equal(follow(program, 0), "x3?3");
	period->loaded_ns = HOUR;
	assert_string_equal(follow(program, 0), "x41i");
}

static void test_a_void_in_one_build_restarts_the_count_of_all(void **state)
{
	struct program *program = *state;

	watch(add_build(program, "main idle woke"), "a", 2, 9, "x..");
	watch(add_build(program, "main idle woke"), "a", 0, 2, "x.x");
	watch(add_build(program, "main idle woke"), "b", 4, 5, "")->state = WATCH_FAILED;
	assert_string_equal(follow(program, 0), "x?x");
	watch(add_build(program, "main idle woke"), "b", 5, 9, "x..");
	assert_string_equal(follow(program, 0), "x4x");
	assert_string_equal(follow_within(program, (struct time_span){ 0, T(4) }), "x4x");
	assert_int_equal(observed(program, "blind_ns"), 0);
}

static void test_a_build_that_was_never_watched_gets_no_verdict(void **state)
{
	struct program *program = *state;

	sample(add_build(program, "main idle"), "b", 1, 2);
	watch(add_build(program, "main idle"), "a", 0, 9, "x.");
	assert_string_equal(follow(program, 0), "x?");
}

static void test_an_unwatched_build_voids_only_where_the_program_is_watched(void **state)
{
	struct program *program = *state;
	struct build *now = add_build(program, "main idle"), *other = add_build(program, "main idle");
	struct watch_period *periods = watch(now, "a", 2, 9, "x.");

	sample(now, "a", 0, 20);
	other->survey.has_dwarf = false;
	sample(other, "a", 0, 1);
	sample(other, "b", 0, 20);
	assert_string_equal(follow(program, 0), "x7");
	assert_int_equal(observed(program, "unwatched_hosts"), 1);
	sample(other, "a", 5, 6);
	assert_string_equal(follow(program, 0), "x3");
	assert_contains(now->coverage.grounds.restart, "on host a, a build of the program ran without probes (/app)");
	assert_string_equal(follow_within(program, (struct time_span){ 0, T(4) }), "x2");
	sample(other, "a", 10, 11);
	assert_string_equal(follow(program, 0), "x?");
	periods[1].state = WATCH_OFF;
	assert_string_equal(follow(program, 0), "x3");
}

static void test_a_build_voids_when_it_runs_before_or_after_its_watch(void **state)
{
	struct program *program = *state;
	struct build *now = add_build(program, "main idle"), *old = add_build(program, "main idle");

	watch(old, "a", 0, 3, "x.");
	watch(now, "a", 5, 9, "x.");
	sample(old, "a", 0, 4);
	sample(now, "a", 5, 9);
	assert_string_equal(follow(program, 0), "x7");
	sample(now, "a", 3, 9);
	assert_string_equal(follow(program, 0), "x4");
	sample(old, "a", 0, 7);
	assert_string_equal(follow(program, 0), "x2");
}

static void test_the_window_of_a_deploy_voids_nothing_but_a_later_one_does(void **state)
{
	struct program *program = *state;
	struct build *now = add_build(program, "main idle"), *old = add_build(program, "main idle");
	const int64_t minute_ns = HOUR / 60;

	watch(now, "a", 3, 9, "x.");
	watch(old, "a", 0, 3, "x.");
	sample(now, "a", 3, 9);
	vec_last(&now->records)->marks.items->first_ns -= 10 * minute_ns;
	sample(old, "a", 0, 3);
	vec_last(&old->records)->marks.items->last_ns += 10 * minute_ns;
	assert_string_equal(follow(program, 0), "x9");
	vec_last(&old->records)->time_ns = T(3) + 20 * minute_ns;
	assert_string_equal(follow(program, 0), "x5");
}

static void test_a_build_without_dwarf_leaves_verdicts_on_machine_code(void **state)
{
	struct program *program = *state;

	watch(add_build(program, "main idle helper"), "a", 2, 4, "x..");
	watch(add_build(program, "main idle"), "a", 0, 1, "x.");
	program->builds[1].survey.has_dwarf = false;
	assert_string_equal(follow(program, 0), "xmm");
	assert_string_equal(follow(program, T(2)), "x22");
	program->relation = RELATION_UNKNOWN;
	assert_string_equal(follow(program, 0), "xmm");
	assert_string_equal(follow(program, T(2)), "x22");
}

static void test_statics_go_by_the_end_of_their_path(void **state)
{
	struct program *program = *state;

	watch(add_build(program, "f@/2/a/u.c f@/2/b/u.c f@/2/new.c g@/2/a/u.c g@/2/b/u.c h@/2/u.c h@/2/v.c"), "a", 1, 2,
	      ".......");
	watch(add_build(program, "f@/1/b/u.c f@/1/a/u.c g@/1/a/u.c h@"), "a", 0, 1, "x..x");
	assert_string_equal(follow(program, 0), "2x121xx");
}

#define GCC_LAMBDA(number) " _ZZ3runvENKUlvE" number "_clEv@a.cc"

static void test_a_new_lambda_does_not_take_over_the_verdict_of_the_next(void **state)
{
	struct program *program = *state;

	watch(add_build(program,
			"main _ZZ4idlevENKUlvE_clEv@a.cc" GCC_LAMBDA("") GCC_LAMBDA("0") " m.f.func1 m.f.func2"),
	      "a", 1, 2, "x.....");
	watch(add_build(program, "main _ZZ4idlevENKUlvE_clEv@a.cc" GCC_LAMBDA("") " m.f.func1"), "a", 0, 1, "x.xx");
	assert_string_equal(follow(program, 0), "x2xxxx");
}

static void test_lambdas_are_followed_from_clang_to_gcc(void **state)
{
	struct program *program = *state;

	watch(add_build(program, "main" GCC_LAMBDA("")), "a", 1, 2, "x.");
	watch(add_build(program, "main _ZZ3runvENK3$_7clEv@a.cc"), "a", 0, 1, "xx");
	assert_string_equal(follow(program, 0), "xx");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_program, free_program)
	const struct CMUnitTest tests[] = {
		TEST(test_time_adds_up_only_over_the_builds_that_have_the_function),
		TEST(test_a_host_that_ran_nothing_costs_the_others_nothing),
		TEST(test_a_doubt_in_any_build_rules_out_never_entered),
		TEST(test_a_build_that_has_not_started_yet_keeps_the_verdicts),
		TEST(test_a_void_in_one_build_restarts_the_count_of_all),
		TEST(test_a_build_that_was_never_watched_gets_no_verdict),
		TEST(test_an_unwatched_build_voids_only_where_the_program_is_watched),
		TEST(test_a_build_voids_when_it_runs_before_or_after_its_watch),
		TEST(test_the_window_of_a_deploy_voids_nothing_but_a_later_one_does),
		TEST(test_a_build_without_dwarf_leaves_verdicts_on_machine_code),
		TEST(test_statics_go_by_the_end_of_their_path),
		TEST(test_a_new_lambda_does_not_take_over_the_verdict_of_the_next),
		TEST(test_lambdas_are_followed_from_clang_to_gcc),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
