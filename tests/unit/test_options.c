#include "tests/unit/test.h"

#include "common/base/text/options.h"

static const struct option_spec global[] = { { "help", NULL, "show this" }, { "json", NULL, "print JSON" }, { 0 } };
static const struct option_spec local[] = { { "limit", "N", "at most N rows" }, { 0 } };
static struct options options;
static struct error err;

/* Splits `line` at spaces, and leaves the outcome in `options` and `err`. */
static int parse(const char *line, bool stop_at_operand)
{
	static char words[128];
	char *argv[16], *rest = words;
	int argc = 0;

	snprintf(words, sizeof(words), "%s", line);
	while (rest)
		argv[argc++] = strsep(&rest, " ");
	options_clear(&options);
	return options_parse(&options, (const struct option_spec *[]){ global, local, NULL }, argc, argv,
			     stop_at_operand, &err);
}

static void test_options_and_operands_mix(void **state)
{
	assert_int_equal(parse("a --limit 1 - -h --limit=2=3 -- --json", false), 0);
	assert_int_equal(options.given.count, 3);
	assert_string_equal(options_get(&options, "limit"), "2=3");
	assert_string_equal(options_get(&options, "help"), "");
	assert_null(options_get(&options, "json"));
	assert_int_equal(options.operands.count, 3);
	assert_string_equal(options.operands.items[1], "-");
	assert_string_equal(options.operands.items[2], "--json");
	assert_null(options.operands.items[3]);
}

static void test_a_command_keeps_its_own_options(void **state)
{
	assert_int_equal(parse("--json ls --limit -- -l", true), 0);
	assert_int_equal(options.given.count, 1);
	assert_int_equal(options.operands.count, 4);
}

static void test_mistakes_name_the_next_step(void **state)
{
	static const char *const cases[][2] = {
		{ "--limt=3", "did you mean --limit?" },
		{ "-json", "did you mean --json?" },
		{ "---json", "did you mean --json?" },
		{ "--banana", "--help lists" },
		{ "--=", "--help lists" },
		{ "--json=1", "takes no value" },
		{ "--limit", "--limit N" },
		{ "--limit=", "--limit N" },
		{ "--limit --json", "--limit N" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(parse(cases[i][0], false), -EUSAGE);
		assert_contains(err.message, cases[i][1]);
	}
}

static void test_numbers_keep_their_default_and_their_range(void **state)
{
	uint64_t value = 7;

	assert_int_equal(parse("--limit 20", false), 0);
	assert_int_equal(options_get_number(&options, "json", 1, 10, &value, &err), 0);
	assert_int_equal(options_get_number(&options, "limit", 1, 10, &value, &err), -EUSAGE);
	assert_contains(err.message, "--limit: '20'");
	assert_int_equal(value, 7);
	assert_int_equal(options_get_number(&options, "limit", 1, 20, &value, &err), 0);
	assert_int_equal(value, 20);
}

static void test_help_comes_from_the_table(void **state)
{
	CLEANUP(freep) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	options_print_help(out, local);
	assert_int_equal(fclose(out), 0);
	assert_string_equal(text, "  --limit N                at most N rows\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_options_and_operands_mix),
		cmocka_unit_test(test_a_command_keeps_its_own_options),
		cmocka_unit_test(test_mistakes_name_the_next_step),
		cmocka_unit_test(test_numbers_keep_their_default_and_their_range),
		cmocka_unit_test(test_help_comes_from_the_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
