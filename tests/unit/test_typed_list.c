#include "tests/unit/test.h"

#include "common/base/text/text.h"
#include "common/base/text/typed_list.h"

static void test_lists_read_as_meant(void **state)
{
	static const char *const cases[][2] = {
		{ "a b,c;d|e", "<a><b><c><d><e>" },
		{ " [a, b]; ", "<a><b>" },
		{ "(\"a\" 'b c')", "<a><b c>" },
		{ "{a,b}", "<a><b>" },
		{ "[a]", "<a>" },
		{ "[]", "" },
		{ "\"\"", "" },
		{ "\"a, b\"", "<a><b>" },
		{ "\"a\", \"b\"", "<a><b>" },
		{ "\"a b\"", "<a><b>" },
		{ "/a:/b /c:d", "</a></b></c:d>" },
		{ "\"/a /b\"", "</a></b>" },
		{ "\"/my app/x\"", "</my app/x>" },
		{ "[ab]* x[cd]", "<[ab]*><x[cd]>" },
		{ "[lib[0-9], [vdso]]", "<lib[0-9]><[vdso]>" },
		{ "a\\x2db.scope", "<a\\x2db.scope>" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(strings_clear) struct strings items = { 0 };
		CLEANUP(freep) char *shown = xstrdup("");
		struct error err;

		assert_int_equal(typed_list_split(cases[i][0], &items, &err), 0);
		vec_each(item, &items)
			text_append(&shown, "<%s>", *item);
		assert_string_equal(shown, cases[i][1]);
	}
}

static void test_unclear_lists_name_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "[a,", "bracket" },	{ "lib{a,b}.so", "bracket" }, { "\"a, b", "quotes" },
		{ "a \\", "one line" }, { "- a", "no item" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(strings_clear) struct strings items = { 0 };
		struct error err;

		assert_int_equal(typed_list_split(cases[i][0], &items, &err), -EUSAGE);
		assert_contains(err.message, cases[i][1]);
	}
}

static void test_any_items_join_and_split_again(void **state)
{
	static const char letters[] = "ab/:[]{}( ,;|\\-*'";
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		CLEANUP(strings_clear) struct strings items = { 0 };
		CLEANUP(strings_clear) struct strings again = { 0 };
		struct error err;

		for (int i = 0; i < round % 4; i++) {
			char item[5] = { 0 };

			for (size_t left = 1 + test_random(&seed) % 4; left; left--)
				item[left - 1] = letters[test_random(&seed) % strlen(letters)];
			vec_push(&items, xstrdup(item));
		}

		CLEANUP(freep) char *text = typed_list_join(&items);

		assert_int_equal(typed_list_split(text, &again, &err), 0);
		assert_int_equal(again.count, items.count);
		for (size_t i = 0; i < items.count; i++)
			assert_string_equal(again.items[i], items.items[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_lists_read_as_meant),
		cmocka_unit_test(test_unclear_lists_name_the_cause),
		cmocka_unit_test(test_any_items_join_and_split_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
