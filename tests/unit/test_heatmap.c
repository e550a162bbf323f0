#include "analysis/heat/function_heat.h"
#include "client/render/heat/heatmap.h"
#include "tests/unit/test.h"
#include "worker/heat/report.h"

static void add(struct profile *profile, enum count_kind kind, uint64_t from, uint64_t to, uint64_t count)
{
	vec_push(&profile->kinds[kind], (struct count){ from, to, count, 0, (double)count });
	counts_normalize(&profile->kinds[kind]);
}

static void add_section(struct layout *layout, const char *name, uint64_t vaddr, uint64_t size)
{
	vec_push(&layout->sections, (struct section){ vaddr, size, layout_add_string(layout, name) });
}

static void add_function(struct layout *layout, const char *name, uint64_t vaddr, uint32_t size)
{
	vec_push(&layout->functions, (struct function){ vaddr, size, layout_add_string(layout, name) });
}

/* The full report, with a view for a screen of 80 columns that has `rows` to spare. */
static json_t *report_on(const struct layout *layout, const struct profile *profile, struct address_interval window,
			 unsigned rows)
{
	CLEANUP(heat_clear) struct heat heat;
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };
	struct heatmap_subject subject = { layout, &heat, &map, 100 };
	json_t *report = json_object(), *view;
	struct error err;

	heat_collect(profile, window, &heat);
	assert_int_equal(heatmap_build(&heat, 64, &map, &err), 0);
	assert_int_equal(heatmap_report_summary(&subject, report, &err), 0);
	heatmap_report_buckets(&subject, &DEFAULT_BLOCK_SIZES, report);
	assert_in_range(heatmap_view(&subject, (struct view_request){ .columns = 80, .rows = rows }, &view, &err), 1,
			rows);
	json_put(report, "views", json_pack("[o]", view));
	return report;
}

static json_t *item(const json_t *object, const char *key, size_t index)
{
	return json_array_get(json_object_get(object, key), index);
}

static void assert_json(const json_t *value, const char *expected)
{
	CLEANUP(freep) char *text = json_dumps(value, JSON_STYLE);

	assert_string_equal(text, expected);
}

static void test_ranges_and_stack_ends_replace_ip_samples(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	add(&profile, COUNT_IP, 0x5000, 0, 1000);
	add(&profile, COUNT_RANGE, 0x1010, 0x1080, 30);
	add(&profile, COUNT_RANGE, 0x2000, 0x1000, 4);
	add(&profile, COUNT_RANGE, 0x2000, 0x12001, 5);
	add(&profile, COUNT_STACK_END, 0x1040, 0, 2);
	add(&profile, COUNT_BRANCH, 0x1080, 0x3000, 30);

	json_auto_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 10);

	assert_string_equal(json_get_text(report, "source"), "branches");
	assert_json(json_object_get(report, "buckets"), "[[\"0x1000\",30],[\"0x1040\",32],[\"0x1080\",30]]");
	assert_json(json_object_get(item(report, "zoom", 0), "buckets"), "[[\"0x1000\",92]]");
	assert_int_equal(json_get_count(report, "invalid_ranges"), 9);

	json_auto_t *cut = report_on(layout, &profile, (struct address_interval){ 0x1041, 0x107f }, 10);

	assert_json(json_object_get(cut, "buckets"), "[[\"0x1040\",30]]");
	assert_int_equal(json_get_count(cut, "left_out"), 2);
}

static void test_random_ranges_agree_with_counting_block_by_block(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		uint64_t size = 1 + test_random(&seed) % 100, border = 1 + test_random(&seed) % 4000;
		uint64_t expected[4400] = { 0 }, sides[2] = { 0 }, used[2] = { 0 };
		bool touched[2][4400] = { 0 };
		CLEANUP(profile_clear) struct profile profile = { 0 };
		CLEANUP(heatmap_clear) struct heatmap map = { 0 };
		CLEANUP(heat_clear) struct heat heat;

		for (int i = 0; i < 20; i++) {
			uint64_t from = test_random(&seed) % 4000, count = 1 + test_random(&seed) % 9;
			uint64_t length = i % 3 ? test_random(&seed) % 300 : 0;

			add(&profile, i % 3 ? COUNT_RANGE : COUNT_STACK_END, from, i % 3 ? from + length : 0, count);
			for (uint64_t at = from; at <= from + length; at++) {
				used[at >= border] += !touched[at >= border][at / size];
				touched[at >= border][at / size] = true;
				if (at == from || at % size == 0) {
					expected[at / size] += count;
					sides[at >= border] += count;
				}
			}
		}
		heat_collect(&profile, WHOLE_ADDRESS_SPACE, &heat);
		assert_int_equal(heatmap_build(&heat, size, &map, NULL), 0);
		vec_each(bucket, &map.buckets)
			assert_int_equal(bucket->count, expected[bucket->index]);
		assert_int_equal(map.count, sides[0] + sides[1]);

		struct address_interval regions[] = { { 0, border - 1 }, { border, 5000 } };

		for (int side = 0; side < 2; side++) {
			struct region_heat part = heat_in_region(&heat, size, regions[side]);

			assert_int_equal(part.count, sides[side]);
			assert_int_equal(part.used_blocks, used[side]);
		}
	}
}

static void test_sections_that_share_a_block_keep_their_own_heat(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	add_section(layout, ".init", 0x1000, 0x10);
	add_section(layout, ".text", 0x1010, 0xf0);
	add(&profile, COUNT_IP, 0xfff, 0, 2);
	add(&profile, COUNT_IP, 0x100f, 0, 2);
	add(&profile, COUNT_IP, 0x1010, 0, 6);

	json_auto_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 10);

	assert_float_equal(json_get_real(item(report, "sections", 0), "hotness"), 20, 0);
	assert_float_equal(json_get_real(item(report, "sections", 1), "hotness"), 60, 0);
	assert_float_equal(json_get_real(item(report, "sections", 1), "utilization"), 25, 0);
	assert_float_equal(json_get_real(item(report, "sections", 1), "partition_score"), 0.1875, 0);
	assert_int_equal(json_get_count(json_object_get(report, "outside_sections"), "count"), 2);
}

static void test_working_set_goes_by_weight_and_buckets_by_count(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	vec_push(&profile.kinds[COUNT_IP], (struct count){ .from = 0, .count = 1, .weight = 900 });
	for (uint64_t i = 1; i <= 10; i++)
		add(&profile, COUNT_IP, 2048 * i, 0, 10);

	json_auto_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 10);

	assert_json(item(report, "buckets", 0), "[\"0x0\",1]");
	assert_json(item(report, "working_set", 1),
		    "{\"percent\":90.0,\"bytes\":64,\"pages\":1,\"settled\":false,\"pages_settled\":true}");
	assert_json(item(report, "working_set", 2),
		    "{\"percent\":99.0,\"bytes\":640,\"pages\":5,\"settled\":false,\"pages_settled\":false}");
	assert_json(item(report, "working_set", 3),
		    "{\"percent\":99.9,\"bytes\":704,\"pages\":6,\"settled\":false,\"pages_settled\":false}");
}

/* Block n gets about 1/n^2 of the samples, up to the 4,096th. */
static json_t *report_on_long_tail(uint64_t samples, uint64_t seed)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	for (uint64_t i = 0; i < samples; i++) {
		uint64_t block = ((UINT64_C(8) << 24) / (test_random(&seed) % (1 << 24) + 1) - 8) % 4096;

		vec_push(&profile.kinds[COUNT_IP], (struct count){ .from = 64 * block, .count = 1, .weight = 1 });
	}
	counts_normalize(&profile.kinds[COUNT_IP]);
	return report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 10);
}

static void test_a_working_set_is_settled_only_if_a_long_run_agrees(void **state)
{
	json_auto_t *whole = report_on_long_tail(2000000, 1);
	unsigned settled = 0, far_too_small = 0;

	for (uint64_t samples = 10; samples < 200000; samples *= 3) {
		json_auto_t *part = report_on_long_tail(samples, samples);

		for (size_t step = 0; step < 4; step++) {
			const json_t *set = item(part, "working_set", step);
			double ratio =
				json_get_real(set, "bytes") / json_get_real(item(whole, "working_set", step), "bytes");

			assert_true(ratio < 1.3 && (ratio > 0.7 || !json_get_bool(set, "settled")));
			settled += json_get_bool(set, "settled");
			far_too_small += ratio < 0.25;
		}
	}
	assert_true(settled >= 8 && far_too_small >= 4);
	assert_true(json_get_bool(item(whole, "working_set", 2), "settled"));
}

static void test_the_last_address_and_the_largest_count_do_not_wrap(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	add_section(layout, ".text", UINT64_MAX - 0xfff, 0x1000);
	add(&profile, COUNT_RANGE, UINT64_MAX - 5, UINT64_MAX, COUNT_MAX);
	add(&profile, COUNT_STACK_END, UINT64_MAX, 0, COUNT_MAX);

	json_auto_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 3);
	const json_t *rows = json_object_get(item(report, "views", 0), "rows");

	assert_json(json_object_get(report, "buckets"), "[[\"0xffffffffffffffc0\",9223372036854775807]]");
	assert_int_equal(json_get_count(item(report, "sections", 0), "count"), COUNT_MAX);
	assert_int_equal(json_array_size(rows), 1);
	assert_contains(json_get_text(json_array_get(rows, 0), "cells"), "0666666");
}

static void test_a_map_of_too_many_blocks_is_refused(void **state)
{
	CLEANUP(profile_clear) struct profile profile = { 0 };
	CLEANUP(heat_clear) struct heat heat;
	struct heatmap map;
	struct error err;

	for (uint64_t i = 0; i < 65; i++)
		add(&profile, COUNT_RANGE, i << 20, (i << 20) + 65535, 1);
	heat_collect(&profile, WHOLE_ADDRESS_SPACE, &heat);
	assert_int_equal(heatmap_build(&heat, 1, &map, &err), -E2BIG);
	assert_contains(err.message, "--block-size");
}

static void test_a_view_holds_all_the_heat_in_the_rows_it_is_given(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	uint64_t seed = 2;

	for (unsigned round = 0; round < 100; round++) {
		CLEANUP(profile_clear) struct profile profile = { 0 };
		unsigned rows = 2 + round % 20;
		double share = 0;
		json_t *row;
		size_t i;

		for (unsigned n = 0; n <= round % 30; n++) {
			uint64_t from = test_random(&seed) >> (20 + round % 40);

			add(&profile, COUNT_RANGE, from, from + test_random(&seed) % 500, 1 + n);
		}

		json_auto_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, rows);
		const json_t *view = item(report, "views", 0);

		json_array_foreach(json_object_get(view, "rows"), i, row)
			share += json_get_real(row, "share");
		assert_in_range(json_array_size(json_object_get(view, "rows")), 1, rows);
		assert_float_equal(share, 100, 0.01);
	}
}

static void test_block_sizes(void **state)
{
	static const char *const bad[] = {
		"", "abc", ",", "0", "4K,64", "64,64", "64,100", "2T", "1,2,4,8,16,32,64,128,256",
	};
	struct block_sizes sizes;
	struct error err;

	assert_int_equal(block_sizes_parse("64,", &sizes, &err), 0);
	assert_int_equal(sizes.count, 1);
	assert_int_equal(block_sizes_parse("64B,1.5K,3MiB", &sizes, &err), 0);
	assert_int_equal(sizes.count, 3);
	assert_int_equal(sizes.bytes[1], 1536);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(block_sizes_parse(bad[i], &sizes, &err), -EUSAGE);
		assert_contains(err.message, "--block-size");
	}
}

static void test_heat_outside_functions_is_ranked_with_them(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };

	for (uint64_t i = 0; i < 50; i++) {
		add_function(layout, "f", 0x100 * i, 0x80);
		add(&profile, COUNT_IP, 0x100 * i, 0, 1 + i * 7 % 50);
		add(&profile, COUNT_IP, 0x100 * i + 0x7f, 0, 1);
		add(&profile, COUNT_IP, 0x100 * i + 0x80, 0, 2);
	}

	CLEANUP(function_heats_clear)
	struct function_heats hottest = function_heat_hottest(layout, &profile.kinds[COUNT_IP], 3);

	assert_int_equal(hottest.count, 3);
	assert_null(hottest.items[0].function);
	assert_int_equal(hottest.items[0].count, 100);
	assert_int_equal(hottest.items[1].function->vaddr, 0x700);
	assert_int_equal(hottest.items[1].count, 51);
	assert_int_equal(hottest.items[2].count, 50);
}

static void test_functions_are_found_by_any_of_their_names(void **state)
{
	static const struct {
		const char *name;
		size_t matches;
	} cases[] = {
		{ "_ZN2ns4workEi", 1 }, { "ns::work(int)", 1 }, { "ns::work", 2 },	 { "work", 0 },
		{ "ns::wor", 0 },	{ "ns::operator+", 1 }, { "pick<int>", 1 },	 { "fn_500", 1 },
		{ "const", 0 },		{ "K::f(double)", 1 },	{ "pick<int>(int)", 1 },
	};
	CLEANUP(layout_freep) struct layout *layout = layout_new();

	add_function(layout, "_ZN2ns4workEi", 0x100, 16);
	add_function(layout, "_ZN2ns4workEd", 0x200, 16);
	add_function(layout, "_ZN2nsplENS_1AES0_", 0x300, 16);
	add_function(layout, "_Z4pickIiET_S0_", 0x400, 16);
	vec_push(&layout->functions, (struct function){ 0x500, 16, 0 });
	add_function(layout, "_ZZN2ns4workEiENKUlvE_clEv", 0x600, 16);
	add_function(layout, "_ZN1K1fEd.isra.0", 0x700, 16);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(function_list_clear) struct function_list found = function_search(layout, cases[i].name);

		if (found.count != cases[i].matches)
			fail_msg("'%s' matches %zu functions", cases[i].name, found.count);
	}
}

static void test_the_screen_names_rows_inertly_and_keeps_its_width(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };
	CLEANUP(freep) char *text = NULL;
	size_t size;

	add_function(layout, "a\033[2Jb", 0x1000, 16);
	add_function(layout, "関数関数関数関数関数関数関数関数関数関数関数関数関数関数", 0x9000, 16);
	add(&profile, COUNT_IP, 0x1000, 0, 998);
	add(&profile, COUNT_IP, 0x9001, 0, 2);

	json_t *report = report_on(layout, &profile, WHOLE_ADDRESS_SPACE, 5);
	json_auto_t *result = json_pack("{s[o] so}", "binaries", report, "scale", heatmap_view_scale());
	struct terminal terminal = { .out = open_memstream(&text, &size), .columns = 80 };

	json_put(report, "addresses", json_text("file-offsets"));
	heatmap_print(&terminal, NULL, result);
	fclose(terminal.out);
	assert_contains(text, "0x1000 @...");
	assert_contains(text, "99.8% a\\x1b[2Jb\n");
	assert_contains(text, "0x9000~.+..");
	assert_contains(text, "file offsets");
	assert_int_equal(terminal_width("関数"), 4);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		assert_in_range(terminal_width(line), 0, 80);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranges_and_stack_ends_replace_ip_samples),
		cmocka_unit_test(test_random_ranges_agree_with_counting_block_by_block),
		cmocka_unit_test(test_sections_that_share_a_block_keep_their_own_heat),
		cmocka_unit_test(test_a_working_set_is_settled_only_if_a_long_run_agrees),
		cmocka_unit_test(test_working_set_goes_by_weight_and_buckets_by_count),
		cmocka_unit_test(test_the_last_address_and_the_largest_count_do_not_wrap),
		cmocka_unit_test(test_a_map_of_too_many_blocks_is_refused),
		cmocka_unit_test(test_a_view_holds_all_the_heat_in_the_rows_it_is_given),
		cmocka_unit_test(test_block_sizes),
		cmocka_unit_test(test_heat_outside_functions_is_ranked_with_them),
		cmocka_unit_test(test_functions_are_found_by_any_of_their_names),
		cmocka_unit_test(test_the_screen_names_rows_inertly_and_keeps_its_width),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
