#include "common/roster.h"
#include "tests/unit/test.h"

static struct marks random_marks(uint64_t *random)
{
	static const uint8_t kinds[] = { MARK_SAMPLE, MARK_BRANCH, MARK_PROBE, MARK_ARMED, MARK_REFUSED };
	struct marks marks = { 0 };

	for (uint64_t left = test_random(random) % 60; left; left--) {
		struct mark mark = { (test_random(random) % 24) << 59, kinds[test_random(random) % ARRAY_SIZE(kinds)],
				     (int64_t)(test_random(random) >> 23) * NS_PER_MS };

		if (mark.kinds & MARK_RAN) {
			mark.last_ns = mark.first_ns + (int64_t)(test_random(random) % 1000) * NS_PER_MS;
			mark.samples = test_random(random) >> (1 + test_random(random) % 63);
		}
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

static void test_having_run_outranks_being_armed(void **state)
{
	struct mark mark = { 1, MARK_ARMED, 5 };

	mark_merge(&mark, &(struct mark){ 1, MARK_PROBE, 9, 9 });
	mark_merge(&mark, &(struct mark){ 1, MARK_ARMED, 2 });
	assert_int_equal(mark.kinds, MARK_PROBE);
	assert_int_equal(mark.first_ns, 9);
}

static void test_marks_come_back_from_their_roster(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		uint64_t random = seed;
		CLEANUP(marks_clear) struct marks all = random_marks(&random), ran = { 0 }, roster = { 0 };
		CLEANUP(arming_times_clear) struct arming_times times = { 0 }, decoded = { 0 };
		CLEANUP(bytes_clear) struct bytes encoded = { 0 };

		marks_normalize(&all);
		vec_each(mark, &all)
			mark->first_ns *= mark->kinds != MARK_REFUSED;
		roster_split(&all, &ran, &roster, &times);
		arming_times_encode(&times, &encoded);
		assert_true(arming_times_decode(cursor_over(encoded.items, encoded.count), &decoded));
		roster_join(&roster, &decoded, &ran);
		assert_same(&all, &ran);
	}
}

static void test_hosts_share_a_roster_whatever_ran_and_whenever_they_armed(void **state)
{
	struct mark hosts[2][3] = {
		{ { 1, MARK_PROBE, 7, 7 }, { 2, MARK_ARMED, NS_PER_SECOND }, { 3, MARK_REFUSED, NS_PER_SECOND } },
		{ { 1, MARK_ARMED, NS_PER_DAY }, { 2, MARK_SAMPLE, 9, 9 }, { 3, MARK_REFUSED, NS_PER_DAY } },
	};
	struct marks rosters[2] = { 0 };

	for (int host = 0; host < 2; host++) {
		CLEANUP(marks_clear) struct marks ran = { 0 };
		CLEANUP(arming_times_clear) struct arming_times times = { 0 };

		roster_split(&(struct marks){ hosts[host], 3 }, &ran, &rosters[host], &times);
	}
	assert_int_equal(rosters[0].count, 3);
	assert_same(&rosters[0], &rosters[1]);
	marks_clear(&rosters[0]);
	marks_clear(&rosters[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_marks_merge_alike_in_any_grouping_and_through_their_bytes),
		cmocka_unit_test(test_having_run_outranks_being_armed),
		cmocka_unit_test(test_marks_come_back_from_their_roster),
		cmocka_unit_test(test_hosts_share_a_roster_whatever_ran_and_whenever_they_armed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
