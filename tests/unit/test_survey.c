#include "analysis/binary/survey/internal.h"
#include "analysis/binary/symbol_name.h"
#include "common/model/survey_rank.h"
#include "tests/unit/test.h"

static uint32_t below(uint64_t *seed, size_t limit)
{
	return (uint32_t)(test_random(seed) % limit);
}

static void add_random_function(struct survey *survey, uint64_t *seed, uint64_t vaddr)
{
	const uint32_t position = (uint32_t)survey->functions.count, other = below(seed, position + 1);
	struct surveyed_function function = { .vaddr = vaddr };

	function.file_offset = test_random(seed) >> below(seed, 64);
	function.size = 1 + below(seed, UINT32_MAX >> below(seed, 32));
	function.name = below(seed, survey->strings.count);
	function.source_name = below(seed, survey->strings.count);
	function.file = below(seed, survey->strings.count);
	function.line = (uint32_t)test_random(seed);
	function.last_line = (uint32_t)test_random(seed);
	function.leader = other == position ? position : survey->functions.items[other].leader;
	function.first_alias = below(seed, survey->aliases.count + 1);
	function.alias_count = below(seed, survey->aliases.count - function.first_alias + 1);
	function.first_host = below(seed, survey->hosts.count + 1);
	function.host_count = below(seed, survey->hosts.count - function.first_host + 1);
	function.obstacle = (uint8_t)below(seed, OBSTACLES);
	function.flags = (uint16_t)test_random(seed);
	vec_push(&survey->functions, function);
	vec_push(&survey->aliases, below(seed, survey->strings.count));
	vec_push(&survey->hosts, other);
	vec_push(&survey->only_inlined, position * 99991);
}

static struct survey random_survey(uint64_t *seed, uint32_t count)
{
	static const char strings[] = "\0main\0_ZN3app1fEi\0/src/\xff.c";
	struct survey survey = { .has_symbols = below(seed, 2), .has_dwarf = below(seed, 2) };
	uint64_t vaddr = below(seed, 2) ? 0xffff800000000000 : 0;

	bytes_append(&survey.strings, strings, sizeof(strings));
	survey.starter = count && below(seed, 2) ? below(seed, count) : SURVEY_NONE;
	while (survey.functions.count < count) {
		add_random_function(&survey, seed, vaddr + below(seed, 3));
		vaddr = vec_last(&survey.functions)->vaddr + vec_last(&survey.functions)->size;
	}
	return survey;
}

#define assert_same_items(a, b)                                                                                        \
	do {                                                                                                           \
		assert_int_equal((a).count, (b).count);                                                                \
		if ((a).count)                                                                                         \
			assert_memory_equal((a).items, (b).items, (a).count *vec_item_size(&(a)));                     \
	} while (0)

static int round_trip(const struct survey *survey, struct survey *ret)
{
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	struct error err;

	survey_encode(survey, &stored);
	return survey_decode(stored.items, stored.count, ret, &err);
}

static void test_surveys_survive_the_store(void **state)
{
	for (uint64_t round = 0, seed = 1; round < 300; round++) {
		CLEANUP(survey_clear) struct survey survey = random_survey(&seed, round % 40);
		CLEANUP(survey_clear) struct survey back = { 0 };

		assert_int_equal(round_trip(&survey, &back), 0);
		assert_same_items(survey.aliases, back.aliases);
		assert_same_items(survey.hosts, back.hosts);
		assert_same_items(survey.only_inlined, back.only_inlined);
		assert_same_items(survey.strings, back.strings);
		assert_true(survey.has_symbols == back.has_symbols && survey.has_dwarf == back.has_dwarf);
		assert_int_equal(survey.starter, back.starter);
		assert_int_equal(survey.functions.count, back.functions.count);
		for (size_t i = 0; i < back.functions.count; i++) {
			const struct surveyed_function *function = &back.functions.items[i];

			assert_memory_equal(&survey.functions.items[i], function,
					    offsetof(struct surveyed_function, obstacle) + 1);
			assert_int_equal(survey_find(&back, function->vaddr + function->size - 1), i);
			assert_int_not_equal(survey_find(&back, function->vaddr + function->size), i);
		}
	}
}

static void test_dangling_references_are_refused(void **state)
{
	for (uint64_t flaw = 0, seed = 2; flaw < 9; flaw++) {
		CLEANUP(survey_clear) struct survey survey = random_survey(&seed, 5);
		struct surveyed_function *function = vec_last(&survey.functions);
		uint32_t *const fields[] = { &function->name,	   &function->source_name, &function->file,
					     &function->leader,	   &function->alias_count, &function->host_count,
					     survey.aliases.items, survey.hosts.items,	   &survey.starter };
		struct survey back;

		*fields[flaw] = UINT32_MAX - 1;
		assert_int_equal(round_trip(&survey, &back), -EBADMSG);
	}
}

static void test_short_or_newer_forms_are_refused(void **state)
{
	uint64_t seed = 3;
	CLEANUP(survey_clear) struct survey survey = random_survey(&seed, 5);
	CLEANUP(bytes_clear) struct bytes stored = { 0 };
	struct survey back;
	struct error err;

	survey_encode(&survey, &stored);
	for (size_t size = 0; size < stored.count; size++)
		assert_int_equal(survey_decode(stored.items, size, &back, &err), -EBADMSG);
	stored.items[0]++;
	assert_int_equal(survey_decode(stored.items, stored.count, &back, &err), -EPROTONOSUPPORT);
	assert_contains(err.message, "upgrade");
}

struct sample {
	const char *name, *file; /* without DWARF, no file */
	uint16_t flags;
};

/* Format 1 is today's without the grade. */
static struct bytes store_samples(const struct sample *samples, size_t count, bool as_format_1)
{
	CLEANUP(survey_clear) struct survey survey = { .has_symbols = true, .starter = SURVEY_NONE };
	struct bytes stored = { 0 };

	vec_push(&survey.strings, 0);
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t name = string_table_add(&survey.strings, samples[i].name, strlen(samples[i].name));
		const uint32_t file = string_table_add(&survey.strings, samples[i].file, strlen(samples[i].file));

		vec_push(&survey.functions, { .vaddr = i,
					      .size = 1,
					      .name = name,
					      .source_name = name,
					      .file = file,
					      .leader = i,
					      .flags = samples[i].flags | (file ? SURVEYED_HAS_DWARF : 0) });
		survey.has_dwarf |= !!file;
	}
	survey_encode(&survey, &stored);
	if (as_format_1) {
		stored.count -= sizeof(uint32_t);
		memmove(stored.items, stored.items + sizeof(uint32_t), stored.count);
		stored.items[0] = 1;
	}
	return stored;
}

static void test_format_1_is_read_with_caution(void **state)
{
	static const struct sample samples[] = {
		{ "_start", "" },
		{ "own", "/src/a.c", SURVEYED_LOCAL },
		{ "from_header", "/src/a.h", SURVEYED_LOCAL },
		{ "_ZN1A1fEv", "/src/b.cc" },
		{ "_GLOBAL__sub_I_b.cc", "/src/b.cc", SURVEYED_LOCAL },
		{ "built_without_g", "" },
	};
	/* Without the last function, and with it. */
	static const char *const unknown[] = { "10010", "101101" };

	for (size_t with = 0; with < 2; with++) {
		CLEANUP(bytes_clear) struct bytes stored = store_samples(samples, ARRAY_SIZE(samples) - !with, true);
		CLEANUP(survey_clear) struct survey survey = { 0 };
		struct error err;

		assert_int_equal(survey_decode(stored.items, stored.count, &survey, &err), 0);
		assert_int_equal(survey.functions.count, strlen(unknown[with]));
		for (size_t i = 0; i < survey.functions.count; i++) {
			assert_int_equal(!!(survey.functions.items[i].flags & SURVEYED_INLINING_UNKNOWN),
					 unknown[with][i] == '1');
			assert_int_equal(!!(survey.functions.items[i].flags & SURVEYED_NO_SOURCE), i == 4);
		}
	}
}

static void test_better_debug_information_ranks_higher(void **state)
{
	static const struct sample bare[] = { { "", "", SURVEYED_INLINING_UNKNOWN } },
				   named[] = { { "main", "", SURVEYED_INLINING_UNKNOWN } },
				   described[] = { { "main", "/src/program/main.c" } },
				   lines[] = { { "main", "/a/longer/path/to/the/program/main.c",
						 SURVEYED_INLINING_UNKNOWN } };
	struct bytes rising[] = { store_samples(bare, 1, true), store_samples(named, 1, false),
				  store_samples(described, 1, true), store_samples(lines, 1, false),
				  store_samples(described, 1, false) };
	int64_t last = survey_rank(NULL, 0);

	for (size_t i = 0; i < ARRAY_SIZE(rising); i++) {
		const int64_t rank = survey_rank(rising[i].items, rising[i].count);

		assert_true(rank > last);
		last = rank;
		bytes_clear(&rising[i]);
	}
}

static void test_suffixes(void **state)
{
	static const struct {
		const char *name, *source;
		bool is_copy, is_cold, is_renamed;
	} cases[] = {
		{ "f.part.0.isra.0", "f", true, false, false },
		{ "f.constprop.0.cold", "f", true, true, false },
		{ "f.cold.12", "f", false, true, false },
		{ "f.__uniq.123.llvm.456", "f", false, false, true },
		{ "f.lto_priv.1", "f", false, false, true },
		{ "f@@V2.1", "f", false, false, false },
		{ "_Z1fv.resume", "_Z1fv", true, false, false },
		{ "_ZTch8_v0_n24_N1A1fEv", "_ZN1A1fEv", true, false, false },
		{ "_ZTh", "_ZTh", false, false, false },
		{ "_ZN4a..b17h0123456789abcdefE.llvm.7", "_ZN4a..b17h0123456789abcdefE", false, false, true },
		{ "runtime.main", "runtime.main", false, false, false },
		{ "main.part.func1", "main.part.func1", false, false, false },
		{ "f.", "f.", false, false, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(symbol_name_clear) struct symbol_name name = symbol_name_parse(cases[i].name);

		assert_string_equal(name.source, cases[i].source);
		assert_int_equal(name.is_copy, cases[i].is_copy);
		assert_int_equal(name.is_cold, cases[i].is_cold);
		assert_int_equal(name.is_renamed, cases[i].is_renamed);
	}
}

static void test_only_whole_suffixes_make_a_part(void **state)
{
	static const char *const cases[][2] = {
		{ "f.cold", "f" },
		{ "f.part.0.cold.12", "f.part.0" },
		{ "f.__part.3", "f" },
		{ "f.warm", "f" },
		{ "f.eh", "f" },
		{ "f.cold.1.llvm.7", "f" },
		{ "main.run.cold", "main.run" },
		{ "pkg.warmUp", "pkg.warmUp" },
		{ "pkg.coldStart", "pkg.coldStart" },
		{ "smtp.ehlo", "smtp.ehlo" },
		{ "pkg.cold.func1", "pkg.cold.func1" },
		{ "f.isra.0", "f.isra.0" },
		{ ".cold", ".cold" },
		{ "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(symbol_name_stem_length(cases[i][0]), strlen(cases[i][1]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_surveys_survive_the_store),
		cmocka_unit_test(test_dangling_references_are_refused),
		cmocka_unit_test(test_short_or_newer_forms_are_refused),
		cmocka_unit_test(test_format_1_is_read_with_caution),
		cmocka_unit_test(test_better_debug_information_ranks_higher),
		cmocka_unit_test(test_suffixes),
		cmocka_unit_test(test_only_whole_suffixes_make_a_part),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
