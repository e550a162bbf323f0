#include "tests/unit/test.h"

#include <time.h>

#include "common/base/text/quantity.h"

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
	assert_true(parse_address("0000000000401000", &value, NULL) == 0 && value == 0x401000);
	assert_true(parse_address("401a40", &value, NULL) == 0 && value == 0x401a40);
	assert_true(parse_address("4096", &value, NULL) == 0 && value == 4096);
	assert_int_equal(parse_address("0XFFFFffff81000000", &value, NULL), 0);
	assert_string_equal(format_address(value).text, "0xffffffff81000000");
}

static void test_sizes(void **state)
{
	static const struct example examples[] = {
		{ "100", 100 },
		{ "64B", 64 },
		{ "4k", 4096 },
		{ "4 KiB", 4096 },
		{ "1.5M", 3 << 19 },
		{ "1T", 1LL << 40 },
		{ "0x40", 64 },
		{ "", REFUSED },
		{ "K", REFUSED },
		{ "1.5", REFUSED },
		{ "0.1K", 102 },
		{ "4X", REFUSED },
		{ "4K4", REFUSED },
		{ "-4K", REFUSED },
		{ "8388608T", REFUSED },
		{ "16777216T", REFUSED },
		{ "1.2 GB", 1288490189 },
		{ "1,2 GB", 1288490189 },
		{ " 2 gigabytes ", 2LL << 30 },
		{ ".5K", 512 },
		{ "4,096", 4096 },
		{ "1,073,741,824", 1 << 30 },
		{ "1,024.5 K", 1049088 },
		{ "0,125K", 128 },
		{ "1,500 MB", REFUSED },
		{ "4.096", REFUSED },
		{ "5%", REFUSED },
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
		{ "3M", REFUSED },
		{ "1y 3M", REFUSED },
		{ "1M 2h", REFUSED },
		{ "1H30M", 5400 * NS_PER_SECOND },
		{ "3 Min", 180 * NS_PER_SECOND },
		{ "3mo", 90 * NS_PER_DAY },
		{ "1 year", 365 * NS_PER_DAY },
		{ "1,5h", 5400 * NS_PER_SECOND },
		{ "1,500s", REFUSED },
		{ "1 hour, 2 mins and 3 secs", 3723 * NS_PER_SECOND },
		{ "1h, ", REFUSED },
		{ "1:30", REFUSED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		int64_t value = 0;
		struct error err;
		int r = parse_duration(examples[i].text, &value, &err);

		expect(&examples[i], r, value, &err);
	}
}

static void test_counts_and_percentages(void **state)
{
	static const struct example counts[] = {
		{ "20,000", 20000 },   { "20_000", 20000 },    { "1 000 000", 1000000 },
		{ "20k", 20000 },      { "1.5 kHz", 1500 },    { "999Hz", 999 },
		{ "2e4", 20000 },      { "2^56", 1LL << 56 },  { "0", 0 },
		{ "20.000", REFUSED }, { "1,2", REFUSED },     { "1 2", REFUSED },
		{ "1,000k", REFUSED }, { "1.0001k", REFUSED }, { "2^64", REFUSED },
		{ "-1", REFUSED },     { "", REFUSED },
	};
	static const struct example shares[] = {
		{ "1%", 10000 },      { "0,5 %", 5000 },  { ".001%", 10 },     { "99 percent", 990000 },
		{ "0.00000001%", 1 }, { "1", REFUSED },	  { "0.01", REFUSED }, { "1,000%", REFUSED },
		{ "%", REFUSED },     { "1%%", REFUSED },
	};
	uint64_t value = 0;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		int r = parse_count(counts[i].text, 0, COUNT_MAX, &value, &err);

		expect(&counts[i], r, (int64_t)value, &err);
	}
	for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
		int r = parse_percent(shares[i].text, &value, &err);

		expect(&shares[i], r, (int64_t)value, &err);
	}
}

/* Hundredths of a unit, in a random spelling. */
static char *spell(uint64_t hundredths, const char *unit, uint64_t *seed)
{
	uint64_t bits = test_random(seed);

	return xasprintf("%s%d%c%02d%s%s", bits & 1 ? " " : "", (int)(hundredths / 100), bits & 2 ? '.' : ',',
			 (int)(hundredths % 100), bits & 4 ? " " : "", unit);
}

static void test_every_spelling_of_a_quantity_gives_its_value(void **state)
{
	static const struct example sizes[] = {
		{ "k", 1 << 10 }, { "MB", 1 << 20 }, { "GiB", 1 << 30 }, { "Terabytes", 1LL << 40 }
	};
	static const struct example times[] = {
		{ "ms", NS_PER_MS }, { "Secs", NS_PER_SECOND }, { "m", 60 * NS_PER_SECOND }, { "DAYS", NS_PER_DAY }
	};
	uint64_t seed = 1;

	for (int round = 0; round < 5000; round++) {
		uint64_t hundredths = test_random(&seed) % 100000, more = test_random(&seed) % 100000, value;
		const struct example *size = &sizes[round % 4], *time = &times[round % 4],
				     *other = &times[round / 4 % 4];
		CLEANUP(freep)
		char *bytes = spell(hundredths, size->text, &seed), *share = spell(hundredths, "%", &seed);
		CLEANUP(freep)
		char *first = spell(hundredths, time->text, &seed), *second = spell(more, other->text, &seed);
		CLEANUP(freep) char *both = xasprintf("%s%s", first, second);
		int64_t ns;

		assert_int_equal(parse_size(bytes, &value, NULL), 0);
		assert_int_equal(value, (hundredths * (uint64_t)size->value + 50) / 100);
		assert_int_equal(parse_percent(share, &value, NULL), 0);
		assert_int_equal(value, hundredths * 100);
		assert_int_equal(parse_duration(both, &ns, NULL), 0);
		assert_int_equal(ns, time->value / 100 * (int64_t)hundredths + other->value / 100 * (int64_t)more);
	}
}

static void test_what_is_printed_reads_back(void **state)
{
	uint64_t seed = 2;

	for (int round = 0; round < 5000; round++) {
		uint64_t amount = test_random(&seed) >> (2 + round % 62), value;
		int64_t span = (int64_t)(amount % (36500 * (uint64_t)NS_PER_DAY)), ns;

		assert_int_equal(parse_count(format_count(amount).text, 0, COUNT_MAX, &value, NULL), 0);
		assert_int_equal(value, amount);
		amount %= 1024 * 1024 * GIB;
		assert_int_equal(parse_size(format_size(amount).text, &value, NULL), 0);
		assert_in_range(value, amount - amount / 19, amount + amount / 19);
		assert_int_equal(parse_duration(format_duration(span).text, &ns, NULL), 0);
		assert_true(llabs(ns - span) <= span / 19 + NS_PER_MS);
		assert_int_equal(parse_time(format_time(span).text, 0, &ns, NULL), 0);
		assert_int_equal(ns, span - span % NS_PER_SECOND);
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
		{ "Yesterday", midnight - 26 * 3600 * second },
		{ "today", midnight - 7200 * second },
		{ "yesterday 2:00", midnight - NS_PER_DAY },
		{ "1:00", midnight - 3600 * second },
		{ "12:00 AM", midnight - 7200 * second },
		{ "2026/12/01 2:00 pm", midnight + 12 * 3600 * second },
		{ "2026-12-01 00:00:00 UTC", midnight },
		{ "2026-12-01 02:00:00,5 +0200", midnight + second / 2 },
		{ "2 days ago", midnight - 2 * NS_PER_DAY },
		{ "-2d", midnight - 2 * NS_PER_DAY },
		{ "now-2d", midnight - 2 * NS_PER_DAY },
		{ "@1796083200", midnight },
		{ "1796083200", midnight },
		{ "3M", REFUSED },
		{ "10", REFUSED },
		{ "01/12/2026", REFUSED },
		{ "26-12-01", REFUSED },
		{ "2026-12-01-09", REFUSED },
		{ "2026-12-01 09:30 CET", REFUSED },
		{ "13:00 pm", REFUSED },
		{ "", REFUSED },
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
		cmocka_unit_test(test_counts_and_percentages),
		cmocka_unit_test(test_every_spelling_of_a_quantity_gives_its_value),
		cmocka_unit_test(test_what_is_printed_reads_back),
		cmocka_unit_test(test_times),
		cmocka_unit_test(test_formats),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
