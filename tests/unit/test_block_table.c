#include "analysis/binary/blocks/graph.h"
#include "analysis/binary/blocks/read.h"
#include "common/model/survey_rank.h"
#include "tests/unit/test.h"

#define NODES_MAX 24

static uint32_t below(uint64_t *seed, size_t limit)
{
	return (uint32_t)(test_random(seed) % limit);
}

/* A bit for each node that can be reached without passing `avoided`. */
static uint32_t reachable(const struct block_graph *graph, uint32_t avoided)
{
	uint32_t reached = 0;

	for (uint32_t i = 0; i < graph->nodes.count; i++)
		reached |= (uint32_t)(graph->nodes.items[i].notes & NODE_ROOT && i != avoided) << i;
	for (size_t round = 0; round < graph->nodes.count; round++)
		vec_each(link, &graph->links)
			reached |= (uint32_t)(reached >> link->from & 1 && link->to != avoided) << link->to;
	return reached;
}

static void test_dominators_follow_their_definition(void **state)
{
	for (uint64_t round = 0, seed = 1; round < 1000; round++) {
		CLEANUP(block_graph_clear) struct block_graph graph = { 0 };
		const uint32_t count = 1 + below(&seed, NODES_MAX);
		uint32_t behind[NODES_MAX];

		for (uint32_t i = 0; i < count; i++) {
			vec_push(&graph.nodes, { .notes = !i || !below(&seed, 12) ? NODE_ROOT : 0 });
			if (i)
				vec_push(&graph.links, { i - 1 - below(&seed, MIN(i, 3)), i });
			if (below(&seed, 2))
				vec_push(&graph.links, { below(&seed, count), below(&seed, count) });
		}
		block_graph_index(&graph);

		CLEANUP(freep) uint32_t *dominators = block_graph_dominators(&graph);
		for (uint32_t i = 0; i < count; i++)
			behind[i] = ~reachable(&graph, i);
		for (uint32_t i = 0; i < count; i++) {
			uint32_t found = 0, expected = 0;

			for (uint32_t at = i; at != BLOCK_NONE; at = dominators[at])
				found |= 1U << at;
			for (uint32_t other = 0; other < count; other++)
				expected |= (behind[other] >> i & 1) << other;
			assert_int_equal(found, expected);
		}
	}
}

static void add_random_block(struct survey *survey, uint64_t *seed, uint64_t vaddr)
{
	struct block_table *table = &survey->blocks;
	const uint32_t at = (uint32_t)table->blocks.count, strings = (uint32_t)survey->strings.count;
	const uint32_t function = (uint32_t)survey->functions.count - 1, line_count = 1 + below(seed, 3);

	vec_push(&table->source_functions,
		 { below(seed, strings), below(seed, strings), (uint32_t)test_random(seed), (uint32_t)test_random(seed),
		   below(seed, 2) ? function : SURVEY_NONE, below(seed, 2) });
	vec_push(&table->blocks,
		 { vaddr, 1 + below(seed, 100), function, at && below(seed, 4) ? below(seed, at) : BLOCK_NONE,
		   (uint32_t)table->lines.count, line_count, (uint8_t)test_random(seed) });
	for (uint32_t i = 0; i < line_count; i++)
		vec_push(&table->lines, { below(seed, strings), (uint32_t)test_random(seed), below(seed, at + 1),
					  below(seed, 2), below(seed, 2) });
}

static struct survey random_survey(uint64_t *seed, uint32_t count)
{
	static const char strings[] = "\0main\0/src/a.c";
	struct survey survey = { .starter = SURVEY_NONE };
	const uint64_t base = test_random(seed) >> 1;

	bytes_append(&survey.strings, strings, sizeof(strings));
	for (uint32_t i = 0; i < count; i++) {
		vec_push(&survey.functions, { .vaddr = base + i * UINT64_C(1000), .size = 1000, .leader = i });
		vec_push(&survey.blocks.shapes, test_random(seed));
		for (uint64_t offset = 0, end = 101 + below(seed, 800); offset < end; offset += 100)
			add_random_block(&survey, seed, vec_last(&survey.functions)->vaddr + offset);
	}
	return survey;
}

static int round_trip(const struct survey *survey, struct survey *ret)
{
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	struct error err;

	survey_encode(survey, &stored);
	return survey_decode(stored.items, stored.count, ret, &err);
}

/* Up to and with the field `last`, after which there is padding. */
#define assert_same_items(a, b, last)                                                                                  \
	do {                                                                                                           \
		assert_int_equal((a).count, (b).count);                                                                \
		for (size_t i = 0; i < (a).count; i++)                                                                 \
			assert_memory_equal(&(a).items[i], &(b).items[i], offsetof(__typeof__(*(a).items), last) + 1); \
	} while (0)

static void test_blocks_survive_the_store(void **state)
{
	for (uint64_t round = 0, seed = 2; round < 200; round++) {
		CLEANUP(survey_clear) struct survey survey = random_survey(&seed, 1 + round % 20), back = { 0 };

		assert_int_equal(round_trip(&survey, &back), 0);
		assert_same_items(survey.blocks.blocks, back.blocks.blocks, flags);
		assert_same_items(survey.blocks.lines, back.blocks.lines, is_hint);
		assert_same_items(survey.blocks.source_functions, back.blocks.source_functions, traceless);
		assert_memory_equal(survey.blocks.shapes.items, back.blocks.shapes.items,
				    survey.functions.count * sizeof(uint64_t));
	}
}

static void test_dangling_references_and_circles_are_refused(void **state)
{
	for (uint64_t flaw = 0, seed = 3; flaw <= 10; flaw++) {
		CLEANUP(survey_clear) struct survey survey = random_survey(&seed, 3), back = { 0 };
		struct surveyed_block *block = survey.blocks.blocks.items;
		struct source_function *function = survey.blocks.source_functions.items;
		uint32_t *const fields[] = { &block->size,
					     &block->function,
					     &block->dominator,
					     &block->first_line,
					     &block->line_count,
					     &function->name,
					     &function->file,
					     &function->leader,
					     &survey.blocks.lines.items->file,
					     &survey.blocks.lines.items->source_function };

		if (flaw < ARRAY_SIZE(fields)) {
			*fields[flaw] = UINT32_MAX - 1;
		} else {
			block[0].dominator = 1;
			block[1].dominator = 0;
		}
		assert_int_equal(round_trip(&survey, &back), -EBADMSG);
	}
}

static void test_blocks_outrank_dwarf(void **state)
{
	uint64_t seed = 4;
	CLEANUP(survey_clear) struct survey with = random_survey(&seed, 1), without = random_survey(&seed, 50);
	CLEANUP(bytes_clear) struct bytes better = { 0 }, worse = { 0 };

	block_table_clear(&without.blocks);
	without.has_dwarf = true;
	survey_encode(&with, &better);
	survey_encode(&without, &worse);
	assert_true(survey_rank(better.items, better.count) > survey_rank(worse.items, worse.count));
}

static void test_only_functions_with_the_same_bounds_adopt_blocks(void **state)
{
	uint64_t seed = 5, again = seed;
	CLEANUP(survey_clear) struct survey old = random_survey(&seed, 3);
	CLEANUP(survey_clear) struct survey named = random_survey(&again, 3), back = { 0 };

	block_table_clear(&named.blocks);
	named.functions.items[0].size--;
	block_table_adopt(&named, &old);
	assert_int_equal(round_trip(&named, &back), 0);
	assert_int_equal(named.blocks.blocks.items[0].flags, BLOCK_UNPROVEN);
	vec_each(block, &old.blocks.blocks) {
		const struct surveyed_block *adopted =
			&named.blocks.blocks.items[block_table_find(&named.blocks, block->vaddr)];

		assert_int_equal(adopted->size, block->function ? block->size : 999);
		if (adopted->dominator != BLOCK_NONE)
			assert_int_equal(named.blocks.blocks.items[adopted->dominator].vaddr,
					 old.blocks.blocks.items[block->dominator].vaddr);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_dominators_follow_their_definition),
		cmocka_unit_test(test_blocks_survive_the_store),
		cmocka_unit_test(test_dangling_references_and_circles_are_refused),
		cmocka_unit_test(test_blocks_outrank_dwarf),
		cmocka_unit_test(test_only_functions_with_the_same_bounds_adopt_blocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
