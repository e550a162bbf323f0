#include "tests/unit/test.h"

#include <jansson.h>

#include "common/base/text/text.h"

static void test_controls_and_invalid_utf8_are_escaped(void **state)
{
	static const char *const cases[][2] = {
		{ "plain \xc3\xa9 \xe2\x82\xac \xf0\x9f\x94\xa5", "plain \xc3\xa9 \xe2\x82\xac \xf0\x9f\x94\xa5" },
		{ "\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f" },
		{ "\xc2\x9b", "\\xc2\\x9b" },				 /* CSI */
		{ "\xc0\xaf", "\\xc0\\xaf" },				 /* overlong */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },			 /* a surrogate */
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" },		 /* past U+10FFFF */
		{ "\xe2\x80\xae", "\\xe2\\x80\\xae" },			 /* right-to-left override */
		{ "\xe2\x80\x8f\xd8\x9c", "\\xe2\\x80\\x8f\\xd8\\x9c" }, /* right-to-left marks */
		{ "\xe2\x82", "\\xe2\\x82" },				 /* cut short */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *inert = text_inert(cases[i][0]);

		assert_string_equal(inert, cases[i][1]);
	}
}

static void test_any_bytes_become_valid_text_and_come_back(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		char raw[12] = { 0 };

		/* Mostly continuation bytes and leads, so that long sequences are common. */
		for (size_t i = 0; i + 1 < sizeof(raw); i++) {
			const uint64_t bits = test_random(&seed), byte = bits >> 8;

			raw[i] = (char)(bits & 1 ? 0x80 | (byte & 0x3f) : bits & 2 ? 0xe0 | (byte & 0x1f) : byte);
		}

		CLEANUP(freep) char *inert = text_inert(raw);
		CLEANUP(freep) char *twice = text_inert(inert);
		CLEANUP(freep) char *restored = text_unescape(inert);
		json_auto_t *validated = json_string(inert);

		assert_non_null(validated);
		for (const char *at = inert; *at; at++)
			assert_true((uint8_t)*at >= 0x20 && *at != 0x7f);
		assert_string_equal(twice, inert);
		if (!strstr(raw, "\\x"))
			assert_string_equal(restored, raw);
	}
}

static void test_paths_are_normalised(void **state)
{
	static const char *const cases[][2] = {
		{ "/a/b/../c.c", "/a/c.c" },
		{ "./a//./b/../../c", "c" },
		{ "/../a", "/a" },
		{ "/a/..", "/" },
		{ "a/../../../b/../c", "../../c" },
		{ "a/..", "." },
		{ "..a/.../b.", "..a/.../b." },
		{ "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(freep) char *path = xstrdup(cases[i][0]);

		assert_string_equal(text_normalise_path(path), cases[i][1]);
	}
}

static void test_hex_and_basename(void **state)
{
	CLEANUP(freep) char *hex = text_hex("\x00\x9f\xff", 3);

	assert_string_equal(hex, "009fff");
	assert_true(text_is_hex("09afAF"));
	assert_false(text_is_hex("") || text_is_hex("0x1"));
	assert_string_equal(text_basename("/usr/bin/ls"), "ls");
	assert_string_equal(text_basename("ls"), "ls");
}

static const char *suggest(const char *typed)
{
	static const char *const words[] = { "top", "status", "heatmap", "frequency" };
	struct suggestion suggestion = { .typed = typed };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		suggestion_offer(&suggestion, words[i]);
	return suggestion.best ? suggestion.best : "nothing";
}

static void test_only_close_words_are_suggested(void **state)
{
	assert_string_equal(suggest("haetmap"), "heatmap");
	assert_string_equal(suggest("freq"), "frequency");
	assert_string_equal(suggest("STATUS"), "status");
	assert_string_equal(suggest("banana"), "nothing");
	assert_string_equal(suggest(""), "nothing");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_controls_and_invalid_utf8_are_escaped),
		cmocka_unit_test(test_any_bytes_become_valid_text_and_come_back),
		cmocka_unit_test(test_paths_are_normalised),
		cmocka_unit_test(test_hex_and_basename),
		cmocka_unit_test(test_only_close_words_are_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
