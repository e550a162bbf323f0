#include "analysis/coverage/cuts/cuts.h"
#include "tests/unit/test.h"

#define NODES_MAX 14

struct world {
	struct survey survey;
	struct coverage coverage;
	uint8_t roles[NODES_MAX];
	uint32_t positions[NODES_MAX];
	struct cuts cuts;
};

static void world_clear(struct world *world)
{
	cuts_clear(&world->cuts);
	vec_clear(&world->coverage.verdicts);
	survey_clear(&world->survey);
}

/* A reference's line is 1 + its position, so that a site shows which it is. */
static void make_world(struct world *world, uint64_t *seed)
{
	const uint32_t count = 1 + (uint32_t)(test_random(seed) % NODES_MAX);
	struct reference_table *table = &world->survey.references;

	bytes_append(&world->survey.strings, "\0f", 3);
	for (uint32_t i = 0; i < count; i++) {
		vec_push(&world->survey.functions, { .vaddr = i, .size = 1, .leader = i });
		world->roles[i] = test_random(seed) % 4 ? ROLE_DEAD : test_random(seed) % 4 ? ROLE_STAYS : ROLE_SHIELD;
		world->positions[i] = i;
		for (uint64_t left = test_random(seed) % 3; left; left--)
			vec_push(table, { 0, (uint32_t)(test_random(seed) % count), i, 1, (uint32_t)table->count + 1 });
	}
	table->is_known = true;
	world->coverage = (struct coverage){ &world->survey, .verdict_positions = world->positions };
	vec_each(function, &world->survey.functions)
		vec_push(&world->coverage.verdicts, { function, .size = 1 });
}

static uint32_t bits_of(const struct cut *cut)
{
	uint32_t bits = 0;

	vec_each(function, &cut->functions)
		bits |= 1U << *function;
	return bits;
}

static void check_cut(const struct world *world, const struct cut *cut)
{
	uint32_t gone = bits_of(cut), listed = 0, left_over = 0;

	vec_each(needed, &cut->needs)
		gone |= bits_of(*needed);
	vec_each(site, &cut->sites)
		listed |= 1U << (site->line - 1);
	vec_each(reference, &world->survey.references) {
		if (gone >> reference->to & 1 && !(gone >> reference->from & 1)) {
			assert_int_equal(world->roles[reference->from], ROLE_STAYS);
			left_over |= 1U << (reference->line - 1);
		}
	}
	assert_int_equal(listed, left_over);
	assert_int_equal(cut->kind, listed ? CUT_CALL : CUT_UNREFERENCED);
}

static void test_a_cut_leaves_exactly_its_sites(void **state)
{
	for (uint64_t round = 0, seed = 1; round < 5000; round++) {
		CLEANUP(world_clear) struct world world = { 0 };
		uint32_t kept = 0;

		make_world(&world, &seed);
		cuts_find(&world.coverage, world.roles, &world.cuts);
		vec_each(cut, &world.cuts)
			check_cut(&world, *cut);
		for (size_t i = 0; i < NODES_MAX; i++)
			vec_each(reference, &world.survey.references)
				if (world.roles[reference->to] == ROLE_DEAD &&
				    (world.roles[reference->from] == ROLE_SHIELD || kept >> reference->from & 1))
					kept |= 1U << reference->to;
		for (size_t i = 0; i < world.coverage.verdicts.count; i++)
			assert_int_equal(!!world.cuts.of[i], world.roles[i] == ROLE_DEAD && !(kept >> i & 1));
	}
}

static void test_references_survive_the_store_and_damage_is_refused(void **state)
{
	for (uint64_t round = 0, seed = 2; round < 200; round++) {
		CLEANUP(world_clear) struct world world = { 0 };
		CLEANUP(reference_table_clear) struct reference_table back = { 0 };
		CLEANUP(bytes_clear) struct bytes stored = { 0 }, again = { 0 };
		struct reference_table *table = &world.survey.references;

		make_world(&world, &seed);
		vec_push(&table->holders, { 1, 2, 77, HOLDER_VTABLE, true });
		vec_push(table, { test_random(&seed), 0, HOLDER_BIT, 1, 5, REFERENCE_ADDRESS });
		reference_table_encode(table, &stored);
		for (size_t size = 0; size <= stored.count; size++) {
			reference_table_clear(&back);
			assert_int_equal(reference_table_decode(cursor_over(stored.items, size), NODES_MAX, 3, &back),
					 size == stored.count);
		}
		assert_int_equal(vec_last(&back)->vaddr, vec_last(table)->vaddr);
		reference_table_encode(&back, &again);
		assert_int_equal(again.count, stored.count);
		assert_memory_equal(again.items, stored.items, stored.count);
		assert_false(reference_table_decode(cursor_over(stored.items, stored.count), 0, 3, &back));
		assert_false(reference_table_decode(cursor_over(stored.items, stored.count), NODES_MAX, 2, &back));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cut_leaves_exactly_its_sites),
		cmocka_unit_test(test_references_survive_the_store_and_damage_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
