#include "tests/unit/test.h"

#include "collector/live/pmu/cpu_list.h"

static void test_ranges_and_single_cpus(void **state)
{
	CLEANUP(cpu_list_clear) struct cpu_list list = { 0 };
	const int expected[] = { 0, 1, 2, 8, 10, 11 };

	assert_int_equal(cpu_list_parse("0-2,8,10-11", &list), 0);
	assert_int_equal(list.count, ARRAY_SIZE(expected));
	assert_memory_equal(list.items, expected, sizeof(expected));

	CLEANUP(freep) char *text = cpu_list_format(&list);
	assert_string_equal(text, "0-2,8,10-11");
}

static void test_malformed_lists_are_refused(void **state)
{
	static const char *const texts[] = { "x",   "-1",  "1-",  "3-1",   "1,",      ",1",
					     "1,1", "4,2", "1 2", "65536", "0-65536", "0-99999999999999999999" };
	struct cpu_list list;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(cpu_list_parse(texts[i], &list), -EINVAL);
	assert_int_equal(cpu_list_read("/sys", "no/such/list", &list, &err), -ENOENT);
	assert_contains(err.message, "/sys/no/such/list");
}

static void test_any_set_survives_formatting(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		CLEANUP(cpu_list_clear) struct cpu_list list = { 0 };
		CLEANUP(cpu_list_clear) struct cpu_list parsed = { 0 };
		const uint64_t mask = round ? test_random(&seed) : 0;

		for (int cpu = 0; cpu < 64; cpu++)
			if (mask >> cpu & 1)
				vec_push(&list, cpu);

		CLEANUP(freep) char *text = cpu_list_format(&list);
		assert_int_equal(cpu_list_parse(text, &parsed), 0);
		assert_int_equal(parsed.count, list.count);
		for (int cpu = 0; cpu < 64; cpu++)
			assert_int_equal(cpu_list_has(&parsed, cpu), mask >> cpu & 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranges_and_single_cpus),
		cmocka_unit_test(test_malformed_lists_are_refused),
		cmocka_unit_test(test_any_set_survives_formatting),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
