/* Which state the evidence gives to each function. */
#include "tests/unit/fake_coverage.h"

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
	assert_status(world, 0, STATUS_NO_START, "restart");
	first->loaded_ns = HOUR;
	add_armed(world, "..", 1, 3)->starts = 0;
	assert_string_equal(judge(world), "NN??????");
	assert_int_equal(hours_of(world, 0), 3);
	assert_int_equal(hours_of(world, 1), 2);
	assert_status(world, 3, STATUS_SUFFICIENT, "");
	assert_status(world, 4, STATUS_TOO_SHORT, "another 1h");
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
	assert_status(world, 0, STATUS_INCOMPLETE, "could not be watched");
}

static void test_unknown_inlining_gives_a_verdict_on_machine_code_only(void **state)
{
	struct world *world = *state;

	vec_each(function, &world->survey.functions)
		function->flags |= SURVEYED_INLINING_UNKNOWN;
	watch(world, "a", 0xff, 0, 1);
	set_mark(world, 0, MARK_PROBE, T(0));
	assert_string_equal(judge(world), "XNNNNNNN");
	assert_status(world, 0, STATUS_NO_DEBUG_INFO, "debug information");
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

static void test_code_that_ran_is_disused_only_if_every_host_had_its_probe(void **state)
{
	struct world *world = *state;
	const uint8_t later = MARK_PROBE | MARK_LATER;

	/* T(8) is midnight, and rounds begin at T(3) and T(12). */
	watch(world, "a", 0xff, 0, 1);
	add_armed(world, "........", 1, 3)->starts = 0;
	add_armed(world, "........", 3, 8)->starts = 0;
	add_armed(world, "........", 8, 12)->starts = 0;
	add_armed(world, "........", 12, 20)->starts = 0;
	for (uint32_t i = 0; i < 3; i++)
		set_mark(world, i, later, T(2));
	set_mark(world, 3, later, T(4));
	set_mark(world, 4, later | MARK_AT_EXIT, T(2));
	set_mark(world, 5, later, T(0) + 1);
	set_mark(world, 6, MARK_SAMPLE, T(2));
	assert_string_equal(judge(world), "XXXXXXXN");
	assert_string_equal(judge_within(world, T(9), 0), "NNNXXXXN");
	assert_string_equal(judge_within(world, T(13), 0), "NNNNXXXN");

	add_record(world, EVIDENCE_PROBES, "b");
	add_armed(world, ". ......", 14, 20);
	set_mark(world, 2, MARK_LOST, T(15));
	assert_string_equal(judge_within(world, T(13), 0), "NXXNXXXN");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WORLD_TEST(test_samples_alone_call_nothing_dead),
		WORLD_TEST(test_time_is_that_of_the_periods_that_armed_the_function),
		WORLD_TEST(test_a_probe_that_some_process_lacked_gives_no_verdict),
		WORLD_TEST(test_unknown_inlining_gives_a_verdict_on_machine_code_only),
		WORLD_TEST(test_code_that_ran_is_disused_only_if_every_host_had_its_probe),
		WORLD_TEST(test_parts_share_a_verdict),
		WORLD_TEST(test_probe_inside_a_function_proves_nothing),
		WORLD_TEST(test_inlined_unless_every_host_is_unentered),
		WORLD_TEST(test_instrumentation_holds_despite_obstacles_and_inlining),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
