#include "tests/unit/test.h"

#include "common/model/profile.h"

/* Which bits vary decides which passes the radix sort makes, and how many pairs repeat. */
static const uint64_t masks[] = { 0, 0x7, 0x1ff, 0xfff000, 0x8000000000000101, UINT64_MAX };
static const size_t sizes[] = { 0, 1, 63, 64, 300, 1500 };

static struct counts random_counts(uint64_t *seed, size_t size, uint64_t mask)
{
	struct counts counts = { 0 };

	while (counts.count < size) {
		struct count entry = { .from = test_random(seed) & mask };

		entry.to = test_random(seed) % 4 - 1;
		entry.count = test_random(seed) % 5;
		entry.mispredicts = entry.count / 2;
		entry.weight = (double)entry.count * 8;
		vec_push(&counts, entry);
	}
	return counts;
}

static void expect_sums_of(const struct counts *input, const struct counts *result)
{
	vec_each(entry, result) {
		struct count sum = { .from = entry->from, .to = entry->to };

		if (entry > result->items)
			assert_true(entry[-1].from < entry->from ||
				    (entry[-1].from == entry->from && entry[-1].to < entry->to));
		vec_each(part, input) {
			if (part->from != entry->from || part->to != entry->to)
				continue;
			sum.count += part->count;
			sum.mispredicts += part->mispredicts;
			sum.weight += part->weight;
		}
		assert_int_not_equal(entry->count, 0);
		assert_memory_equal(entry, &sum, sizeof(sum));
	}
	assert_int_equal(counts_total(result), counts_total(input));
	assert_true(counts_weight(result) == 8 * (double)counts_total(input));
}

static void test_normalizing_and_the_table_both_sort_and_add_up(void **state)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(masks) * ARRAY_SIZE(sizes); i++) {
		const uint64_t mask = masks[i % ARRAY_SIZE(masks)];
		CLEANUP(counts_clear) struct counts input = random_counts(&seed, sizes[i / ARRAY_SIZE(masks)], mask);
		CLEANUP(counts_clear) struct counts copy = { 0 };
		struct count_table table = { 0 };

		vec_each(entry, &input) {
			vec_push(&copy, *entry);
			count_table_add(&table, entry);
		}
		counts_normalize(&copy);
		expect_sums_of(&input, &copy);

		vec_each(entry, &copy) {
			const struct count *found = count_table_find(&table, entry->from, entry->to);

			assert_non_null(found);
			assert_memory_equal(found, entry, sizeof(*entry));
			assert_null(count_table_find(&table, entry->from, 99));
		}

		CLEANUP(counts_clear) struct counts finished = count_table_finish(&table);
		expect_sums_of(&input, &finished);
		assert_null(count_table_find(&table, 0, 0));
	}
}

static void test_a_sorted_start_makes_no_difference(void **state)
{
	for (uint64_t round = 0, seed = 1; round < 200; round++) {
		const uint64_t mask = masks[round % ARRAY_SIZE(masks)];
		CLEANUP(counts_clear) struct counts input = random_counts(&seed, 200, mask), copy = { 0 };
		CLEANUP(counts_clear) struct counts tail = random_counts(&seed, round % 70, mask);

		counts_normalize(&input);
		vec_each(entry, &tail)
			vec_push(&input, *entry);
		vec_each(entry, &input)
			vec_push(&copy, *entry);
		counts_normalize(&copy);
		expect_sums_of(&input, &copy);
	}
}

static void test_counts_saturate(void **state)
{
	CLEANUP(counts_clear) struct counts counts = { 0 };

	for (uint64_t i = 0; i < 9; i++)
		vec_push(&counts, { .from = i % 3, .count = COUNT_MAX - 1, .mispredicts = COUNT_MAX });
	counts_normalize(&counts);
	assert_int_equal(counts.count, 3);
	assert_int_equal(counts.items[0].count, COUNT_MAX);
	assert_int_equal(counts.items[0].mispredicts, COUNT_MAX);
	assert_int_equal(counts_total(&counts), COUNT_MAX);
	assert_int_equal(count_add(UINT64_MAX, 2), COUNT_MAX);
	assert_int_equal(count_multiply(UINT64_C(1) << 32, UINT64_C(1) << 31), COUNT_MAX);
	assert_int_equal(count_multiply(UINT64_C(1) << 32, UINT64_C(1) << 32), COUNT_MAX);
}

static void test_normalizing_merges_the_blocks_of_a_large_array(void **state)
{
	CLEANUP(counts_clear) struct counts counts = random_counts(&(uint64_t){ 1 }, 40000, 0xfff000);
	struct count_table sums = { 0 };

	vec_each(entry, &counts)
		if (entry->count)
			count_table_add(&sums, entry);
	counts_normalize(&counts);
	assert_int_equal(counts.count, sums.entries.count);
	vec_each(entry, &counts) {
		assert_true(entry == counts.items ||
			    (COMPARE(entry[-1].from, entry->from) ?: COMPARE(entry[-1].to, entry->to)) < 0);
		assert_memory_equal(entry, count_table_find(&sums, entry->from, entry->to), sizeof(*entry));
	}
	count_table_clear(&sums);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_normalizing_merges_the_blocks_of_a_large_array),
		cmocka_unit_test(test_normalizing_and_the_table_both_sort_and_add_up),
		cmocka_unit_test(test_a_sorted_start_makes_no_difference),
		cmocka_unit_test(test_counts_saturate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
