/* Function 0 has four blocks: 0 dominates 1 and 3, and 1 dominates 2. The other functions have one block each. */
#include "tests/unit/fake_coverage.h"

#include "analysis/coverage/lines/copies.h"

#define BLOCKS 4
#define BLOCK(position) (ADDRESS(0) + 4 * (uint64_t)(position))

static int make_blocks(void **state)
{
	static const uint32_t dominators[BLOCKS] = { BLOCK_NONE, 0, 1, 0 };

	make_world(state);

	struct block_table *table = &((struct world *)*state)->survey.blocks;

	for (uint32_t i = 0; i < BLOCKS; i++)
		vec_push(&table->blocks, { BLOCK(i), 4, 0, dominators[i], .flags = BLOCK_PROBEABLE });
	for (uint32_t i = 1; i < FUNCTIONS; i++)
		vec_push(&table->blocks, { ADDRESS(i), 0x10, i, BLOCK_NONE, .flags = BLOCK_PROBEABLE });
	return 0;
}

/* Arms every entry, and the blocks of function 0 as the letters of pool_roster() say. */
static void watch_blocks(struct world *world, const char *host, const char *letters, int from, int to)
{
	CLEANUP(freep) char *all = xasprintf("%s.......", letters);

	add_record(world, EVIDENCE_PROBES, host);
	vec_last(&world->evidence)->time_ns = T(from);

	const struct sites *sites = add_armed(world, all, from, to)->roster->sites;

	for (size_t i = 1; i < sites->count; i++)
		sites->items[i] = i < BLOCKS ? (struct site){ BLOCK(i), ADDRESS(0), SITE_BLOCK }
					     : (struct site){ ADDRESS(i - BLOCKS + 1), ADDRESS(i - BLOCKS + 1) };
	add_state(world, WATCH_ENDED, to, to);
}

static void mark_block(struct world *world, uint32_t position, uint8_t kinds, int hour)
{
	vec_push(&vec_last(&world->evidence)->marks, { BLOCK(position), kinds, T(hour), T(hour) });
}

/* The letters of judge(), for the blocks of function 0. */
static const char *judge_blocks(struct world *world)
{
	static char letters[BLOCKS + 1];

	judge(world);
	for (size_t i = 0; i < BLOCKS; i++)
		letters[i] = "XNI?-"[world->coverage.lines.blocks.items[i].state];
	return letters;
}

static int64_t block_hours(const struct world *world, size_t position)
{
	return world->coverage.lines.blocks.items[position].watched_ns / HOUR;
}

/* Puts a copy of a function, or of one that exists only inlined, into a block that holds nothing else. */
static void add_copy(struct world *world, uint32_t leader, uint32_t block, bool is_hint)
{
	struct block_table *table = &world->survey.blocks;
	const uint32_t name = (uint32_t)world->survey.strings.count;

	bytes_append(&world->survey.strings, "a.c", sizeof("a.c"));
	table->blocks.items[block].first_line = (uint32_t)table->lines.count;
	table->blocks.items[block].line_count = 1;
	vec_push(&table->lines, { name, 10, (uint32_t)table->source_functions.count, true, is_hint });
	vec_push(&table->source_functions, { name, name, 10, 10, leader });
	if (leader != SURVEY_NONE)
		inline_into(world, leader, table->blocks.items[block].function);
}

static void test_a_hit_shows_its_dominators_and_nothing_after_it(void **state)
{
	watch_blocks(*state, "a", "....", 0, 2);
	assert_string_equal(judge_blocks(*state), "NNNN");
	mark_block(*state, 1, MARK_PROBE, 1);
	assert_string_equal(judge_blocks(*state), "XXNN");
	assert_int_equal(block_hours(*state, 2), 2);
}

static void test_a_missing_probe_leaves_doubt_unless_a_dominator_is_idle(void **state)
{
	watch_blocks(*state, "a", "..r.", 0, 2);
	mark_block(*state, 0, MARK_PROBE, 1);
	mark_block(*state, 3, MARK_LOST, 1);
	assert_string_equal(judge_blocks(*state), "XNN-");
	mark_block(*state, 1, MARK_PROBE, 1);
	assert_string_equal(judge_blocks(*state), "XX--");
}

static void test_a_lost_block_probe_does_not_touch_its_function(void **state)
{
	watch_blocks(*state, "a", "....", 0, 2);
	mark_block(*state, 3, MARK_LOST, 1);
	assert_string_equal(judge_blocks(*state), "NNNN");
	assert_string_equal(judge(*state), "NNNNNNNN");
}

static void test_a_pruned_block_goes_by_all_that_it_dominates(void **state)
{
	struct world *world = *state;

	world->survey.blocks.blocks.items[1].flags = BLOCK_PRUNED;
	world->survey.blocks.blocks.items[3].dominator = 1;
	watch_blocks(world, "a", ". ..", 0, 2);
	mark_block(world, 0, MARK_PROBE, 1);
	assert_string_equal(judge_blocks(world), "XNNN");
	mark_block(world, 3, MARK_LOST, 1);
	assert_string_equal(judge_blocks(world), "X-N-");
}

static void test_time_without_block_probes_is_no_time_for_blocks(void **state)
{
	struct world *world = *state;

	watch_blocks(world, "a", ".   ", 0, 10);
	mark_block(world, 0, MARK_PROBE, 1);
	assert_string_equal(judge_blocks(world), "X???");
	watch_blocks(world, "a", "....", 10, 13);
	assert_string_equal(judge_blocks(world), "X???");
	mark_block(world, 3, MARK_PROBE, 11);
	assert_string_equal(judge_blocks(world), "XNNX");
	assert_int_equal(block_hours(world, 1), 3);
	assert_int_equal(block_hours(world, BLOCKS), 13);

	watch_blocks(world, "a", ".   ", 13, 20);
	watch_blocks(world, "a", "....", 20, 21);
	judge(world);
	assert_int_equal(block_hours(world, 1), 1);
}

static void test_a_function_that_ran_only_on_a_host_without_block_probes_has_no_dead_blocks(void **state)
{
	watch_blocks(*state, "a", "....", 0, 2);
	watch(*state, "b", 0xff, 0, 2);
	mark_block(*state, 0, MARK_PROBE, 1);
	assert_string_equal(judge_blocks(*state), "X???");
}

static void test_blind_time_voids_that_of_blocks(void **state)
{
	watch_blocks(*state, "a", "....", 0, 5);
	mark_block(*state, 3, MARK_PROBE, 1);
	add_state(*state, WATCH_OVER_TRAP_RATE, 5, 6);
	assert_string_equal(judge_blocks(*state), "X??X");
	watch_blocks(*state, "a", "....", 6, 8);
	assert_string_equal(judge_blocks(*state), "XNNX");
	assert_int_equal(block_hours(*state, 1), 2);
}

static void test_blocks_settle_inlined_copies(void **state)
{
	struct world *world = *state;

	add_copy(world, 1, 1, false);
	add_copy(world, 2, 3, false);
	add_copy(world, 3, 0, true);
	add_copy(world, SURVEY_NONE, 2, false);
	inline_into(world, 4, 0);
	survey_add_inlined_functions(&world->survey);
	watch_blocks(world, "a", ".   ", 0, 10);
	mark_block(world, 0, MARK_PROBE, 1);
	assert_string_equal(judge(world), "XIIIINNNI");
	watch_blocks(world, "a", "....", 10, 12);
	mark_block(world, 3, MARK_PROBE, 11);
	assert_string_equal(judge(world), "XNXIINNNN");
	assert_int_equal(hours_of(world, 1), 2);
	assert_int_equal(hours_of(world, FUNCTIONS), 2);
	assert_int_equal(world->coverage.verdicts.items[FUNCTIONS].address, BLOCK(2));

	/* Function 2's copy that ran may have had a copy of 5, and the same goes for one that left no trace. */
	inline_into(world, 5, 2);
	inline_into(world, 6, 1);
	assert_string_equal(judge(world), "XNXIIMNNN");
	world->survey.functions.items[1].flags |= SURVEYED_MAY_BE_INLINED;
	assert_string_equal(judge(world), "XMXIIMMNN");
}

/* Runs take a way down the tree of dominators. Hosts watch some blocks, and report each hit or loss of those. */
static void test_a_block_that_ran_while_blocks_were_watched_is_never_dead(void **state)
{
	uint64_t seed = 1;
	unsigned dead = 0;

	for (unsigned round = 0; round < 2000; round++) {
		struct world *world = *state;
		struct surveyed_block *blocks = world->survey.blocks.blocks.items;
		bool ran[BLOCKS] = { 0 };
		char letters[BLOCKS + 1] = "....";

		for (uint32_t i = 1; i < BLOCKS; i++) {
			blocks[i].dominator = test_random(&seed) % i;
			letters[i] = i == 1 ? '.' : "...r"[test_random(&seed) % 4];
		}
		for (int host = 0; host < 2; host++) {
			bool hit[BLOCKS] = { 0 };

			watch_blocks(world, host ? "b" : "a", letters, 0, 2);
			for (uint32_t at = test_random(&seed) % BLOCKS; at != BLOCK_NONE; at = blocks[at].dominator)
				ran[at] = hit[at] = true;
			for (uint32_t i = 0; i < BLOCKS; i++)
				if (letters[i] == '.' && test_random(&seed) % 5 == 0)
					mark_block(world, i, MARK_LOST, 1);
				else if (letters[i] == '.' && hit[i])
					mark_block(world, i, MARK_PROBE, 1);
		}

		const char *states = judge_blocks(world);

		for (uint32_t i = 0; i < BLOCKS; i++) {
			assert_int_not_equal(states[i], ran[i] ? 'N' : 'X');
			dead += states[i] == 'N';
		}
		evidence_list_clear(&world->evidence);
	}
	assert_true(dead > 1000);
}

#define BLOCK_TEST(test) cmocka_unit_test_setup_teardown(test, make_blocks, free_world)

int main(void)
{
	const struct CMUnitTest tests[] = {
		BLOCK_TEST(test_a_hit_shows_its_dominators_and_nothing_after_it),
		BLOCK_TEST(test_a_missing_probe_leaves_doubt_unless_a_dominator_is_idle),
		BLOCK_TEST(test_a_lost_block_probe_does_not_touch_its_function),
		BLOCK_TEST(test_a_pruned_block_goes_by_all_that_it_dominates),
		BLOCK_TEST(test_time_without_block_probes_is_no_time_for_blocks),
		BLOCK_TEST(test_a_function_that_ran_only_on_a_host_without_block_probes_has_no_dead_blocks),
		BLOCK_TEST(test_blind_time_voids_that_of_blocks),
		BLOCK_TEST(test_blocks_settle_inlined_copies),
		BLOCK_TEST(test_a_block_that_ran_while_blocks_were_watched_is_never_dead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
