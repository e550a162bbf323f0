#include "tests/unit/test.h"

#include "common/base/cursor.h"
#include "common/base/vec.h"

static void test_integers_are_little_endian_and_unaligned(void **state)
{
	const uint8_t data[] = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	struct cursor c = cursor_over(data, sizeof(data));

	assert_int_equal(cursor_u8(&c), 1);
	assert_int_equal(cursor_u16(&c), 0x0302);
	assert_int_equal(cursor_u32(&c), 0x07060504);
	assert_int_equal(cursor_u64(&c), 0x0f0e0d0c0b0a0908);
	assert_false(c.bad || c.left);
}

static void test_a_count_that_wraps_fails_for_good(void **state)
{
	const uint8_t data[48] = { 1 };
	struct cursor c = cursor_over(data, sizeof(data));

	assert_null(cursor_take(&c, UINT64_MAX / 24 + 1, 24));
	assert_int_equal(cursor_u8(&c), 0);
	assert_string_equal(cursor_string(&c), "");
	assert_true(c.bad);
}

static void test_a_string_needs_its_nul(void **state)
{
	struct cursor c = cursor_over("ab\0cd", 5);

	assert_string_equal(cursor_string(&c), "ab");
	assert_false(c.bad);
	assert_string_equal(cursor_string(&c), "");
	assert_true(c.bad);
}

static void test_uleb_is_dwarfs(void **state)
{
	struct cursor example = cursor_over("\xb9\x64", 2);
	struct cursor bit_64 = cursor_over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02", 10);
	struct cursor endless = cursor_over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00", 11);

	assert_int_equal(cursor_uleb(&example), 12857);
	assert_true(cursor_uleb(&bit_64) == 0 && bit_64.bad);
	assert_true(cursor_uleb(&endless) == 0 && endless.bad);
}

static void test_any_uleb_comes_back_unless_it_is_cut(void **state)
{
	uint64_t seed = 1;

	for (unsigned round = 0; round < 6400; round++) {
		const uint64_t value = (round < 64 ? UINT64_MAX : test_random(&seed)) >> (round % 64);
		CLEANUP(bytes_clear) struct bytes encoded = { 0 };

		bytes_append_uleb(&encoded, value);
		for (size_t size = 0; size <= encoded.count; size++) {
			struct cursor c = cursor_over(encoded.items, size);

			assert_int_equal(cursor_uleb(&c), size == encoded.count ? value : 0);
			assert_int_equal(c.bad, size < encoded.count);
			assert_int_equal(c.left, 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_integers_are_little_endian_and_unaligned),
		cmocka_unit_test(test_a_count_that_wraps_fails_for_good),
		cmocka_unit_test(test_a_string_needs_its_nul),
		cmocka_unit_test(test_uleb_is_dwarfs),
		cmocka_unit_test(test_any_uleb_comes_back_unless_it_is_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
