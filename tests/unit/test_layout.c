#include <zstd.h>

#include "analysis/binary/layout.h"
#include "tests/unit/test.h"

static uint64_t random_number(uint64_t *seed, unsigned max_bits)
{
	uint64_t value = test_random(seed);

	return value >> (63 - test_random(seed) % max_bits);
}

static uint32_t random_name(struct layout *layout, uint64_t *seed)
{
	char text[20];
	size_t length = test_random(seed) % sizeof(text);

	if (length % 5 == 1) /* the tail of an earlier one */
		return (uint32_t)(test_random(seed) % layout->strings.count);
	for (size_t i = 0; i < length; i++)
		text[i] = (char)(1 + test_random(seed) % 255);
	return string_table_add(&layout->strings, text, length);
}

static struct layout *random_layout(uint64_t *seed)
{
	struct layout *layout = layout_new();
	uint64_t at = 0;

	layout->machine = (uint16_t)test_random(seed);
	layout->hot_start = random_number(seed, 62);
	layout->hot_end = layout->hot_start + random_number(seed, 32);
	for (uint64_t left = test_random(seed) % 4; left; left--) {
		at += random_number(seed, 40);
		vec_push(&layout->segments, { at, random_number(seed, 62), 1 + random_number(seed, 40) });
		vec_push(&layout->sections, { at, 1 + random_number(seed, 40), random_name(layout, seed) });
	}
	at = test_random(seed) % 2 ? 0xffff800000000000 : 0;
	for (uint64_t left = test_random(seed) % 40; left; left--) {
		at += random_number(seed, 36);
		vec_push(&layout->functions, { at, 1 + (uint32_t)random_number(seed, 31), random_name(layout, seed) });
		at += vec_last(&layout->functions)->size;
	}
	return layout;
}

static void assert_same(const struct layout *a, const struct layout *b)
{
	assert_int_equal(a->machine, b->machine);
	assert_int_equal(a->hot_start, b->hot_start);
	assert_int_equal(a->hot_end, b->hot_end);
	assert_int_equal(a->segments.count, b->segments.count);
	assert_int_equal(a->sections.count, b->sections.count);
	assert_int_equal(a->functions.count, b->functions.count);
	assert_int_equal(a->strings.count, b->strings.count);
	assert_memory_equal(a->segments.items, b->segments.items, a->segments.count * sizeof(struct segment));
	assert_memory_equal(a->functions.items, b->functions.items, a->functions.count * sizeof(struct function));
	assert_memory_equal(a->strings.items, b->strings.items, a->strings.count);
	for (size_t i = 0; i < a->sections.count; i++) {
		assert_int_equal(a->sections.items[i].vaddr, b->sections.items[i].vaddr);
		assert_int_equal(a->sections.items[i].size, b->sections.items[i].size);
		assert_int_equal(a->sections.items[i].name, b->sections.items[i].name);
	}
}

static void test_round_trip_and_damage(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		CLEANUP(layout_freep) struct layout *layout = random_layout(&seed);
		CLEANUP(layout_freep) struct layout *copy = NULL;
		CLEANUP(layout_freep) struct layout *damaged = NULL;
		CLEANUP(bytes_clear) struct bytes stored = { 0 };

		layout_encode(layout, &stored);
		assert_int_equal(layout_decode(stored.items, stored.count, &copy, NULL), 0);
		assert_same(layout, copy);

		size_t at = test_random(&seed) % stored.count;

		assert_int_equal(layout_decode(stored.items, at, &damaged, NULL), -EBADMSG);
		stored.items[at] ^= 1 << test_random(&seed) % 8;
		if (layout_decode(stored.items, stored.count, &damaged, NULL) == 0) /* a bit that zstd does not use */
			assert_same(layout, damaged);
	}
}

/* Damage beneath the checksum, as a crafted snapshot would have it. */
static void forge(struct bytes *stored, uint64_t *seed)
{
	uint8_t tables[4096], frame[8192] = { stored->items[0] };
	size_t packed = ZSTD_findFrameCompressedSize(stored->items + 1, stored->count - 1);
	size_t size = ZSTD_decompress(tables, sizeof(tables), stored->items + 1, packed);
	struct bytes forged = { 0 };

	assert_false(ZSTD_isError(size));
	tables[test_random(seed) % size] ^= 1 + test_random(seed) % 255;
	bytes_append(&forged, frame, 1 + ZSTD_compress(frame + 1, sizeof(frame) - 1, tables, size, 1));
	bytes_append(&forged, stored->items + 1 + packed, stored->count - 1 - packed);
	bytes_clear(stored);
	*stored = forged;
}

static void test_forged_tables_are_refused_or_sound(void **state)
{
	uint64_t seed = 2;
	int refused = 0;

	for (int round = 0; round < 2000; round++) {
		CLEANUP(layout_freep) struct layout *layout = random_layout(&seed);
		CLEANUP(layout_freep) struct layout *forged = NULL;
		CLEANUP(bytes_clear) struct bytes stored = { 0 };

		layout_encode(layout, &stored);
		forge(&stored, &seed);
		if (layout_decode(stored.items, stored.count, &forged, NULL) < 0) {
			refused++;
			continue;
		}
		vec_each(section, &forged->sections)
			assert_true(section->name < forged->strings.count);
		vec_each(function, &forged->functions) {
			assert_true(function->name < forged->strings.count);
			assert_ptr_equal(layout_find_function(forged, function->vaddr), function);
			assert_ptr_equal(layout_find_function(forged, function->vaddr + function->size - 1), function);
		}
	}
	assert_in_range(refused, 500, 1900);
}

static void test_newer_format_asks_for_an_upgrade(void **state)
{
	struct layout *layout;
	struct error err;

	assert_int_equal(layout_decode("\x7f", 1, &layout, &err), -EPROTONOSUPPORT);
	assert_contains(err.message, "upgrade");
}

static void test_translation_keeps_every_count(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };
	struct counts *ips = &profile.kinds[COUNT_IP], *branches = &profile.kinds[COUNT_BRANCH];
	const uint64_t offsets[] = { 0x10, 0x6e0, 0x800, 0x1f00, 0x2000, 0x9000 };
	const uint64_t expected[][2] = { { 0x3f00, 4 },	 { 0x4000, 5 },	 { 0xb000, 6 },
					 { 0x10010, 1 }, { 0x106e0, 2 }, { 0x10800, 3 } };

	vec_push(&layout->segments, { .file_offset = 0x6e0, .vaddr = 0x106e0, .size = 0x100 });
	vec_push(&layout->segments, { .file_offset = 0x2000, .vaddr = 0x4000, .size = 0x100 });
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		vec_push(ips, { .from = offsets[i], .count = i + 1 });
	vec_push(branches, { .from = 0x6e0, .to = ADDRESS_FOREIGN, .count = 1 });
	vec_push(branches, { .from = ADDRESS_FOREIGN, .to = 0x2004, .count = 1 });

	layout_translate(layout, &profile);
	assert_int_equal(ips->count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ips->count; i++) {
		assert_int_equal(ips->items[i].from, expected[i][0]);
		assert_int_equal(ips->items[i].to, 0);
		assert_int_equal(ips->items[i].count, expected[i][1]);
	}
	assert_true(branches->items[0].from == 0x106e0 && branches->items[0].to == ADDRESS_FOREIGN);
	assert_true(branches->items[1].from == ADDRESS_FOREIGN && branches->items[1].to == 0x4004);
}

/* In one segment or across two, with strays, and up to the end of the address space. */
static void test_translation_equals_that_of_each_address(void **state)
{
	for (uint64_t round = 0, seed = 1; round < 2000; round++) {
		CLEANUP(layout_freep) struct layout *layout = layout_new();
		CLEANUP(profile_clear) struct profile profile = { 0 };
		CLEANUP(counts_clear) struct counts expected = { 0 };
		const enum count_kind kind = round % 2 ? COUNT_BRANCH : COUNT_IP;
		const uint64_t first = test_random(&seed) % 48, span = 1 + test_random(&seed) % 24;
		struct counts *counts = &profile.kinds[kind];

		vec_push(&layout->segments, { .file_offset = 8, .vaddr = round % 3 ? 1000 : -8ULL, .size = 16 });
		vec_push(&layout->segments, { .file_offset = 32, .vaddr = 500, .size = 16 });
		for (int i = 0; i < 6; i++) {
			uint64_t ends[] = { first + test_random(&seed) % span, first + test_random(&seed) % span };

			if (kind == COUNT_IP)
				ends[1] = 0;
			else if (test_random(&seed) % 3 == 0)
				ends[test_random(&seed) % 2] = ADDRESS_FOREIGN;
			vec_push(counts, { ends[0], ends[1], 1 });
			vec_push(&expected, { layout_address_of(layout, ends[0]),
					      kind == COUNT_IP ? 0 : layout_address_of(layout, ends[1]), 1 });
		}
		counts_normalize(counts);
		counts_normalize(&expected);
		layout_translate(layout, &profile);
		assert_int_equal(counts->count, expected.count);
		assert_memory_equal(counts->items, expected.items, expected.count * sizeof(*expected.items));
	}
}

static void assert_label(const char *name, const char *expected)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	const struct function function = { 0x1a2b0, 1, layout_add_string(layout, name) };
	CLEANUP(freep) char *label = layout_function_label(layout, &function);

	assert_string_equal(label, expected);
}

static void test_labels(void **state)
{
	assert_label("", "fn_1a2b0");
	assert_label("i", "i");
	assert_label("_Znwm@plt", "operator new(unsigned long)@plt");
	assert_label("_Z1fi.cold", "f(int) [clone .cold]");
	assert_label("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write");
	assert_label("_RNvCs1FGxyz4_7mycrate9CFGWalker", "mycrate::CFGWalker");
	assert_label("_RINvC1a1fFG_RL0_hEuE", "a::f::<for<'a> fn(&'a u8)>");
}

static void test_hostile_names_stay_mangled(void **state)
{
	const char *lifetimes = "_RNvMINvC1a1fFGzzzzzzzzz_EuEu1f";
	static char deep[8000] = "_Z1f";
	char doubling[1024] = "_Z1f1a1bIS_S_E";

	assert_label(lifetimes, lifetimes);
	memset(deep + 4, 'P', sizeof(deep) - 6);
	deep[sizeof(deep) - 2] = 'i';
	assert_label(deep, deep);
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		snprintf(doubling + strlen(doubling), 16, "S0_IS%c_S%c_E", *digit, *digit);
	assert_label(doubling, doubling);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_round_trip_and_damage),
		cmocka_unit_test(test_forged_tables_are_refused_or_sound),
		cmocka_unit_test(test_newer_format_asks_for_an_upgrade),
		cmocka_unit_test(test_translation_keeps_every_count),
		cmocka_unit_test(test_translation_equals_that_of_each_address),
		cmocka_unit_test(test_labels),
		cmocka_unit_test(test_hostile_names_stay_mangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
