#include <math.h>

#include "store/counts/chunk_sum.h"
#include "tests/unit/test.h"

static uint64_t any_magnitude(uint64_t *random)
{
	uint64_t shift = test_random(random) % 70;

	return shift < 64 ? test_random(random) >> shift : ADDRESS_FOREIGN;
}

static struct counts random_counts(uint64_t *random, enum count_kind kind)
{
	struct counts counts = { 0 };

	for (uint64_t left = test_random(random) % 100; left; left--)
		vec_push(&counts, {
					  .from = any_magnitude(random),
					  .to = count_kind_has_pairs(kind) ? any_magnitude(random) : 0,
					  .count = any_magnitude(random) / 2,
					  .mispredicts = kind == COUNT_BRANCH ? any_magnitude(random) / 2 : 0,
				  });
	counts_normalize(&counts);
	return counts;
}

static void test_two_chunks_add_up_to_their_counts(void **state)
{
	for (uint64_t seed = 0; seed < 400; seed++) {
		CLEANUP(counts_clear) struct counts expected = { 0 };
		enum count_kind kind = seed % COUNT_KINDS;
		struct count_table table = { 0 };
		uint64_t random = seed;

		for (int round = 0; round < 2; round++) {
			CLEANUP(counts_clear) struct counts counts = random_counts(&random, kind);
			CLEANUP(bytes_clear) struct bytes chunk = { 0 };

			chunk_encode(kind, &counts, &chunk);
			assert_true(chunk_add_to(kind, cursor_over(chunk.items, chunk.count), 0, &table));
			vec_each(entry, &counts)
				vec_push(&expected, *entry);
		}
		counts_normalize(&expected);

		CLEANUP(counts_clear) struct counts decoded = count_table_finish(&table);
		assert_int_equal(decoded.count, expected.count);
		assert_memory_equal(decoded.items, expected.items, expected.count * sizeof(struct count));
	}
}

static void test_counts_that_come_in_pieces_give_the_same_chunk(void **state)
{
	for (uint64_t seed = 0; seed < 400; seed++) {
		const enum count_kind kind = seed % COUNT_KINDS;
		uint64_t random = seed;
		CLEANUP(counts_clear) struct counts counts = random_counts(&random, kind);
		CLEANUP(bytes_clear) struct bytes expected = { 0 }, chunk = { 0 };
		struct chunk_encoder encoder = { kind, &chunk };

		chunk_encode(kind, &counts, &expected);
		vec_each(entry, &counts) {
			struct count rest = *entry;

			if (rest.count > 1) {
				chunk_encoder_add(&encoder, &(struct count){ rest.from, rest.to, 1 });
				rest.count--;
			}
			chunk_encoder_add(&encoder, &rest);
		}
		assert_int_equal(chunk_encoder_finish(&encoder), counts_total(&counts));
		assert_int_equal(chunk.count, expected.count);
		assert_memory_equal(chunk.items, expected.items, expected.count);
		assert_int_equal(chunk_total(kind, cursor_over(chunk.items, chunk.count)), counts_total(&counts));
		assert_int_equal(chunk_total(kind, cursor_over(chunk.items, MAX(chunk.count, 1) - 1)), 0);
	}
}

/* Crowded, spread over many bands, or anywhere. The largest sums take several sweeps, or are partly hashed. */
static void test_a_sum_of_chunks_is_what_a_table_gives(void **state)
{
	static const uint64_t spreads[] = { 50, 100000, UINT64_MAX };

	for (uint64_t seed = 0; seed < 240; seed++) {
		struct chunk_sum sum = { .kind = seed % COUNT_KINDS };
		struct count_table table = { 0 };
		uint64_t random = seed;

		for (int64_t id = seed < 12 ? 1025 + (int64_t)(seed % 2) * 1100 : (int64_t)seed % 7; id; id--) {
			CLEANUP(counts_clear) struct counts counts = random_counts(&random, sum.kind);
			CLEANUP(bytes_clear) struct bytes chunk = { 0 };
			double period = (double)(test_random(&random) % 1000) / 7;

			counts.count = seed < 12 ? MIN(counts.count, 5) : counts.count;
			vec_each(entry, &counts) {
				entry->from = UINT64_MAX * (seed % 5 == 0) ^ entry->from % spreads[seed % 3];
				entry->count = seed % 11 ? entry->count % 200 : entry->count;
			}
			for (uint64_t i = 0; seed < 12 && seed % 8 < 4 && !count_kind_has_pairs(sum.kind) && i < 600;
			     i++)
				vec_push(&counts, { .from = i * 97 + (uint64_t)id % 5, .count = 1 });
			counts_normalize(&counts);
			chunk_encode(sum.kind, &counts, &chunk);
			assert_true(chunk_add_to(sum.kind, cursor_over(chunk.items, chunk.count), period, &table));
			chunk_sum_add(&sum, cursor_over(chunk.items, chunk.count), period, id);
		}

		CLEANUP(counts_clear) struct counts expected = count_table_finish(&table);
		CLEANUP(counts_clear) struct counts found = chunk_sum_finish(&sum);

		assert_int_equal(sum.damaged_id, 0);
		assert_int_equal(found.count, expected.count);
		for (size_t i = 0; i < found.count; i++) {
			assert_memory_equal(&found.items[i], &expected.items[i], offsetof(struct count, weight));
			/* A compiler may fuse a multiplication with the addition. */
			assert_true(fabs(found.items[i].weight - expected.items[i].weight) <=
				    expected.items[i].weight * 1e-12);
		}
	}
}

/* Some chunks have one period and some have many. Small whole numbers add up exactly in any order. */
static void test_every_address_keeps_its_weight(void **state)
{
	for (uint64_t seed = 0; seed < 400; seed++) {
		CLEANUP(counts_clear) struct counts expected = { 0 };
		CLEANUP(bytes_clear) struct bytes left = { 0 }, right = { 0 }, merged = { 0 };
		struct chunk_sum apart = { .kind = seed % COUNT_KINDS }, joined = apart;
		uint64_t random = seed;
		double means[2];

		for (int side = 0; side < 2; side++) {
			CLEANUP(counts_clear) struct counts counts = { 0 };
			struct bytes *chunk = side ? &right : &left;
			const uint64_t spread = test_random(&random) % 2 ? 1000000 : 1;
			const uint64_t least = 1 + test_random(&random) % 2 * 5000;

			for (int i = 0; i < 20; i++)
				vec_push(&counts, { .from = test_random(&random) % 30,
						    .count = 1,
						    .weight = (double)(least + test_random(&random) % spread) });
			counts_normalize(&counts);
			chunk_encode(apart.kind, &counts, chunk);
			means[side] = counts_weight(&counts) / 20;
			chunk_sum_add(&apart, cursor_over(chunk->items, chunk->count), means[side], 1);
			vec_each(entry, &counts)
				vec_push(&expected, *entry);
		}
		counts_normalize(&expected);
		assert_true(chunk_merge(apart.kind, cursor_over(left.items, left.count), means[0],
					cursor_over(right.items, right.count), means[1], &merged));
		chunk_sum_add(&joined, cursor_over(merged.items, merged.count), counts_weight(&expected) / 40, 1);
		for (int way = 0; way < 2; way++) {
			CLEANUP(counts_clear) struct counts found = chunk_sum_finish(way ? &joined : &apart);

			assert_int_equal(found.count, expected.count);
			assert_memory_equal(found.items, expected.items, expected.count * sizeof(struct count));
		}
	}
}

static void test_a_sum_names_its_damaged_chunk(void **state)
{
	static const struct {
		uint8_t bytes[16];
		size_t size;
	} damaged[] = {
		{ { 5 }, 1 },								      /* no count */
		{ { 5, 1, 5, 0 }, 4 },							      /* a count of 0 */
		{ { 5, 1, 5, 0x80 }, 4 },						      /* cut short */
		{ { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 1, 9, 1 }, 13 }, /* a step that wraps */
	};

	for (size_t i = 0; i < ARRAY_SIZE(damaged); i++) {
		struct chunk_sum sum = { .kind = COUNT_IP };

		chunk_sum_add(&sum, cursor_over("\1\1", 2), 1, 6);
		chunk_sum_add(&sum, cursor_over(damaged[i].bytes, damaged[i].size), 1, 7);

		CLEANUP(counts_clear) struct counts counts = chunk_sum_finish(&sum);

		assert_int_equal(sum.damaged_id, 7);
		assert_int_equal(counts.items->from, 1);
	}
}

static void test_the_stored_bytes_never_change(void **state)
{
	struct count branches[] = { { 0x100, 0xf0, 3, 1 }, { 0x101, 0x102, 200, 0 } };
	const uint8_t stored[] = { 0x80, 0x02, 0x1f, 3, 1, 1, 2, 0xc8, 0x01, 0 };
	CLEANUP(count_table_clear) struct count_table table = { 0 };
	CLEANUP(bytes_clear) struct bytes chunk = { 0 };

	chunk_encode(COUNT_BRANCH, &(struct counts){ branches, 2 }, &chunk);
	assert_int_equal(chunk.count, sizeof(stored));
	assert_memory_equal(chunk.items, stored, sizeof(stored));
	assert_true(chunk_add_to(COUNT_BRANCH, cursor_over(stored, sizeof(stored)), 2.5, &table));
	assert_true(table.entries.items[1].weight == 500);
	assert_false(chunk_add_to(COUNT_BRANCH, cursor_over(stored, sizeof(stored) - 1), 1, &table));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_two_chunks_add_up_to_their_counts),
		cmocka_unit_test(test_counts_that_come_in_pieces_give_the_same_chunk),
		cmocka_unit_test(test_a_sum_of_chunks_is_what_a_table_gives),
		cmocka_unit_test(test_every_address_keeps_its_weight),
		cmocka_unit_test(test_a_sum_names_its_damaged_chunk),
		cmocka_unit_test(test_the_stored_bytes_never_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
