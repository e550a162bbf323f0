#include "common/model/marks.h"
#include "common/model/roster.h"
#include "tests/unit/test.h"

static struct marks random_marks(uint64_t *random)
{
	static const uint8_t kinds[] = { MARK_SAMPLE, MARK_BRANCH, MARK_PROBE, MARK_LOST };
	struct marks marks = { 0 };

	for (uint64_t left = test_random(random) % 60; left; left--) {
		struct mark mark = { (test_random(random) % 24) << 59, kinds[test_random(random) % ARRAY_SIZE(kinds)],
				     (int64_t)(test_random(random) >> 23) * NS_PER_MS };

		mark.last_ns = mark.first_ns + (int64_t)(test_random(random) % 1000) * NS_PER_MS;
		if (mark.kinds & MARK_RAN)
			mark.samples = test_random(random) >> (1 + test_random(random) % 63);
		vec_push(&marks, mark);
	}
	return marks;
}

static void assert_same(const struct marks *a, const struct marks *b)
{
	assert_int_equal(a->count, b->count);
	for (size_t i = 0; i < a->count; i++) {
		assert_int_equal(a->items[i].vaddr, b->items[i].vaddr);
		assert_int_equal(a->items[i].kinds, b->items[i].kinds);
		assert_int_equal(a->items[i].first_ns, b->items[i].first_ns);
		assert_int_equal(a->items[i].last_ns, b->items[i].last_ns);
		assert_int_equal(a->items[i].samples, b->items[i].samples);
	}
}

static void test_marks_merge_alike_in_any_grouping_and_through_their_bytes(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		CLEANUP(marks_clear) struct marks at_once = { 0 }, in_steps = { 0 };
		uint64_t random = seed;

		for (int part = 0; part < 3; part++) {
			CLEANUP(marks_clear) struct marks marks = random_marks(&random);
			CLEANUP(bytes_clear) struct bytes encoded = { 0 };

			for (size_t i = marks.count; i--;)
				vec_push(&at_once, marks.items[i]);
			marks_normalize(&marks);
			marks_encode(&marks, &encoded);
			assert_true(marks_decode(cursor_over(encoded.items, encoded.count), &in_steps));
			marks_normalize(&in_steps);
			if (encoded.count)
				assert_false(marks_decode(cursor_over(encoded.items, encoded.count - 1), &marks));
		}
		marks_normalize(&at_once);
		assert_same(&at_once, &in_steps);
	}
}

static void test_having_run_outranks_a_lost_probe(void **state)
{
	struct mark mark = { 1, MARK_LOST, 5, 5 };

	mark_merge(&mark, &(struct mark){ 1, MARK_PROBE, 9, 9 });
	mark_merge(&mark, &(struct mark){ 1, MARK_LOST, 2, 20 });
	assert_int_equal(mark.kinds, MARK_PROBE);
	assert_int_equal(mark.first_ns, 9);
	assert_int_equal(mark.last_ns, 9);
}

static void test_uniting_marks_ignores_order_and_repeats_and_keeps_the_higher_count(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		CLEANUP(marks_clear) struct marks forwards = { 0 }, backwards = { 0 };
		uint64_t random = seed, most[24] = { 0 };
		struct marks parts[3];

		for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
			parts[i] = random_marks(&random);
			marks_normalize(&parts[i]);
			marks_unite(&forwards, &parts[i]);
			vec_each(mark, &parts[i])
				most[mark->vaddr >> 59] = MAX(most[mark->vaddr >> 59], mark->samples);
		}
		for (size_t i = ARRAY_SIZE(parts); i--;) {
			marks_unite(&backwards, &parts[i]);
			marks_unite(&backwards, &parts[i]);
			marks_clear(&parts[i]);
		}
		assert_same(&forwards, &backwards);
		vec_each(mark, &forwards)
			assert_int_equal(mark->samples, most[mark->vaddr >> 59]);
	}
}

static void test_sites_come_back_from_their_bytes(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		CLEANUP(sites_clear) struct sites sites = { 0 }, decoded = { 0 };
		CLEANUP(bytes_clear) struct bytes encoded = { 0 };
		uint64_t random = seed, vaddr = seed % 2;

		do
			vec_push(&sites,
				 { vaddr, vaddr >> test_random(&random) % 3, test_random(&random) % SITE_KINDS });
		while (!__builtin_add_overflow(vaddr, 1 + (test_random(&random) >> (1 + test_random(&random) % 63)),
					       &vaddr));
		sites_encode(&sites, &encoded);
		assert_true(sites_decode(cursor_over(encoded.items, encoded.count), &decoded));
		assert_int_equal(decoded.count, sites.count);
		for (size_t i = 0; i < sites.count; i++) {
			assert_int_equal(decoded.items[i].vaddr, sites.items[i].vaddr);
			assert_int_equal(decoded.items[i].owner_vaddr, sites.items[i].owner_vaddr);
			assert_int_equal(decoded.items[i].kind, sites.items[i].kind);
		}
		assert_false(sites_decode(cursor_over(encoded.items, encoded.count - 1), &decoded));
	}
}

static void test_bytes_with_a_repeated_address_or_an_unknown_kind_are_refused(void **state)
{
	CLEANUP(sites_clear) struct sites sites = { 0 };
	CLEANUP(marks_clear) struct marks marks = { 0 };

	assert_true(sites_decode(cursor_over("\4\0\0\1\2\5", 6), &sites));
	assert_false(sites_decode(cursor_over("\4\0\0\0\0\0", 6), &sites));
	assert_false(sites_decode(cursor_over("\4\4\0", 3), &sites));
	assert_false(sites_decode(cursor_over("\4\0\5", 3), &sites));
	assert_true(marks_decode(cursor_over("\4\4\0\0\0\1\x40\0\0\0", 10), &marks));
	assert_false(marks_decode(cursor_over("\4\4\0\0\0\0\4\0\0\0", 10), &marks));
	assert_false(marks_decode(cursor_over("\4\x10\0\0\0", 5), &marks));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_marks_merge_alike_in_any_grouping_and_through_their_bytes),
		cmocka_unit_test(test_having_run_outranks_a_lost_probe),
		cmocka_unit_test(test_uniting_marks_ignores_order_and_repeats_and_keeps_the_higher_count),
		cmocka_unit_test(test_sites_come_back_from_their_bytes),
		cmocka_unit_test(test_bytes_with_a_repeated_address_or_an_unknown_kind_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
