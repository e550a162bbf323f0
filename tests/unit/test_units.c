#include "tests/unit/test.h"

#include <time.h>

#include "common/units.h"

struct example {
	const char *text;
	int64_t value; /* REFUSED for text that must not parse */
};

#define REFUSED INT64_MIN

static void expect(const struct example *example, int r, int64_t value, const struct error *err)
{
	if (example->value != (r < 0 ? REFUSED : value))
		fail_msg("\"%s\" gives %s", example->text, r < 0 ? err->message : format_count((uint64_t)value).text);
	if (r < 0) {
		assert_int_equal(r, -EUSAGE);
		assert_contains(err->message, example->text);
	}
}

static void test_numbers_and_addresses(void **state)
{
	static const char *const bad[] = { "", "-1", "+1", " 1", "1 ", "1e3", "0x", "18446744073709551616" };
	uint64_t value = 0;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(parse_number(bad[i], 0, UINT64_MAX, &value, NULL), -EUSAGE);
		assert_int_equal(parse_address(bad[i], &value, NULL), -EUSAGE);
	}
	assert_int_equal(parse_number("9", 10, 20, &value, NULL), -EUSAGE);
	assert_int_equal(parse_number("21", 10, 20, &value, NULL), -EUSAGE);
	assert_int_equal(parse_number("010", 10, 10, &value, NULL), 0);
	assert_int_equal(parse_address("0XFFFFffff81000000", &value, NULL), 0);
	assert_string_equal(format_address(value).text, "0xffffffff81000000");
}

static void test_sizes(void **state)
{
	static const struct example examples[] = {
		{ "100", 100 },	     { "64B", 64 },	  { "4k", 4096 },	   { "4 KiB", 4096 },
		{ "1.5M", 3 << 19 }, { "1T", 1LL << 40 }, { "0x40", 64 },	   { "", REFUSED },
		{ "K", REFUSED },    { "1.5", REFUSED },  { "0.1K", REFUSED },	   { "4X", REFUSED },
		{ "4K4", REFUSED },  { "-4K", REFUSED },  { "8388608T", REFUSED }, { "16777216T", REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		uint64_t value = 0;
		struct error err;
		int r = parse_size(examples[i].text, &value, &err);

		expect(&examples[i], r, (int64_t)value, &err);
	}
}

static void test_durations(void **state)
{
	static const struct example examples[] = {
		{ "0", 0 },
		{ "500ms", 500 * NS_PER_MS },
		{ "1h30m", 5400 * NS_PER_SECOND },
		{ "1.5h", 5400 * NS_PER_SECOND },
		{ "2w", 14 * NS_PER_DAY },
		{ "7d 1h", 169 * (NS_PER_DAY / 24) },
		{ "10", REFUSED },
		{ "", REFUSED },
		{ "1h30", REFUSED },
		{ "-1s", REFUSED },
		{ "36501d", REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		int64_t value = 0;
		struct error err;
		int r = parse_duration(examples[i].text, &value, &err);

		expect(&examples[i], r, value, &err);
	}
}

/* The figures are from date(1). */
static void test_times(void **state)
{
	const int64_t second = NS_PER_SECOND, midnight = 1796083200 * second;
	const struct example examples[] = {
		{ "now", midnight },
		{ "10m", midnight - 600 * second },
		{ "2026-12-01", midnight - 7200 * second },
		{ "2026-12-01 02:00", midnight },
		{ "2026-12-01T00:00:01.25Z", midnight + 1250 * NS_PER_MS },
		{ "2026-12-01t00:00:00z", midnight },
		{ "2026-11-30T18:30:00-05:30", midnight },
		{ "2026-02-30", REFUSED },
		{ "2026-12-01T25:00", REFUSED },
		{ "2026-12-01T00:00:00Zx", REFUSED },
		{ "9999-01-01", REFUSED },
		{ "yesterday", REFUSED },
	};

	setenv("TZ", "EET-2", 1);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		int64_t value = 0;
		struct error err;
		int r = parse_time(examples[i].text, midnight, &value, &err);

		expect(&examples[i], r, value, &err);
	}
	assert_string_equal(format_time(midnight + second - 1).text, "2026-12-01T00:00:00Z");
}

static void test_formats(void **state)
{
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(format_size(0).text, "0 B");
	assert_string_equal(format_size(4096).text, "4 KiB");
	assert_string_equal(format_size(3 << 19).text, "1.5 MiB");
	assert_string_equal(format_size(UINT64_MAX).text, "16.0 EiB");
	assert_string_equal(format_duration(0).text, "0s");
	assert_string_equal(format_duration(250 * NS_PER_MS).text, "250ms");
	assert_string_equal(format_duration(4200 * NS_PER_MS).text, "4.2s");
	assert_string_equal(format_duration(200 * NS_PER_SECOND).text, "3m 20s");
	assert_string_equal(format_duration(7 * NS_PER_DAY).text, "7d");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_numbers_and_addresses),
		cmocka_unit_test(test_sizes),
		cmocka_unit_test(test_durations),
		cmocka_unit_test(test_times),
		cmocka_unit_test(test_formats),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
