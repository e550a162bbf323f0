#include "tests/unit/test.h"

#include "analysis/lineage.h"
#include "tests/unit/pool.h"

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
};

static int make_program(void **state)
{
	*state = xcalloc(1, sizeof(struct program));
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

	vec_push(&record.periods, { T(from), T(to), WATCH_ARMED, (to - from) * HOUR, 1 });
	for (size_t i = 0; letters[i]; i++)
		vec_push(&record.marks, { 0x10 * (i + 1),
					  letters[i] == 'x'   ? MARK_PROBE
					  : letters[i] == 'r' ? MARK_REFUSED
							      : MARK_ARMED,
					  T(from), letters[i] == 'x' ? T(from) : 0 });
	vec_push(&build->records, record);
	return record.periods.items;
}

static struct lineage_build judged(struct build *build, int64_t since_ns)
{
	coverage_clear(&build->coverage);
	evidence_list_clear(&build->pooled);
	build->pooled = pool_evidence(&build->records);
	coverage_judge(&build->survey, &build->pooled, since_ns, 0, &build->coverage);
	return (struct lineage_build){ "/app", "", &build->coverage, &build->pooled };
}

/* For each function of the subject, its state's first letter; or the hours watched, if it was never entered. */
static const char *follow(struct program *program, int64_t since_ns)
{
	struct lineage_build build = judged(program->builds, since_ns);
	CLEANUP(lineage_freep) struct lineage *lineage = lineage_new(&build, (struct time_span){ since_ns });
	static char letters[16];

	for (size_t i = 1; i < program->count; i++) {
		build = judged(&program->builds[i], since_ns);
		lineage_add(lineage, &build);
	}
	lineage_finish(lineage, &program->builds->coverage);
	memset(letters, 0, sizeof(letters));
	vec_each(verdict, &program->builds->coverage.verdicts)
		letters[strlen(letters)] =
			(char)(verdict->state == COVERAGE_NEVER_ENTERED ? '0' + verdict->watched_ns / HOUR
									: "x.i?w"[verdict->state]);
	return letters;
}

static uint64_t observed(const struct program *program, const char *key)
{
	return json_get_count(program->builds->coverage.observed, key);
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
	assert_int_equal(observed(program, "blind_ns"), HOUR);

	assert_string_equal(follow(program, T(4)), "x322x");
	assert_string_equal(follow(program, T(6) + 1), "x0000");
}

static void test_a_host_that_saw_no_start_costs_the_others_nothing(void **state)
{
	struct program *program = *state;

	for (int day = 2; day >= 0; day--) {
		struct build *build = add_build(program, "main idle");

		watch(build, "a", 2 * day, 2 * day + 2, "x.");
		watch(build, "b", 2 * day, 2 * day + 2, "x.")->starts = 0;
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
	assert_string_equal(follow(program, 0), "x3?i");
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
		TEST(test_a_host_that_saw_no_start_costs_the_others_nothing),
		TEST(test_a_doubt_in_any_build_rules_out_never_entered),
		TEST(test_a_build_that_has_not_started_yet_keeps_the_verdicts),
		TEST(test_statics_go_by_the_end_of_their_path),
		TEST(test_a_new_lambda_does_not_take_over_the_verdict_of_the_next),
		TEST(test_lambdas_are_followed_from_clang_to_gcc),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
