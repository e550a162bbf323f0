#include "analysis/binary/elf/kallsyms.h"
#include "common/base/io.h"
#include "tests/unit/test.h"

static struct layout *read_layout(const char *text, uint64_t slide)
{
	CLEANUP(closep) int fd = memory_file(text, strlen(text));
	struct layout *layout;

	assert_int_equal(kallsyms_read_layout(fd, slide, &layout, NULL), 0);
	return layout;
}

static void test_functions_end_at_the_next_symbol(void **state)
{
	const char *text = "0000000000001000 A cpu_debug_store\n"
			   "ffffffff81200000 T _stext\n"
			   "ffffffff81200000 t startup_64\n"
			   "ffffffff81200040 T __pfx_schedule\n"
			   "ffffffff81200050 t __sched_alias\n"
			   "ffffffff81200050 T schedule\n"
			   "ffffffff81200100 W arch_idle\n"
			   "ffffffff81200180 T _etext\n"
			   "ffffffffc0a00000 t bpf_prog_1\t[bpf]\n"
			   "garbage\n"
			   "ffffffffc0200000 t ext4_read\t[ext4]\n"
			   "ffffffffc0200010 t $x\t[ext4]\n"
			   "ffffffffc0200020 d ext4_table\t[ext4]";
	const struct {
		uint64_t vaddr, size;
		const char *name;
	} expected[] = {
		{ 0xffffffff81000000, 0x40, "startup_64" },   { 0xffffffff81000050, 0xb0, "schedule" },
		{ 0xffffffff81000100, 0x80, "arch_idle" },    { 0xffffffffc0000000, 0x20, "ext4_read" },
		{ 0xffffffffc0800000, 0x1000, "bpf_prog_1" },
	};
	CLEANUP(layout_freep) struct layout *layout = read_layout(text, 0x200000);

	assert_int_equal(layout->functions.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_int_equal(layout->functions.items[i].vaddr, expected[i].vaddr);
		assert_int_equal(layout->functions.items[i].size, expected[i].size);
		assert_string_equal(layout_string(layout, layout->functions.items[i].name), expected[i].name);
	}
}

static void test_hidden_addresses_give_no_functions(void **state)
{
	CLEANUP(layout_freep) struct layout *layout = read_layout("0000000000000000 T a\n0000000000000000 T b\n", 4096);

	assert_int_equal(layout->functions.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_functions_end_at_the_next_symbol),
		cmocka_unit_test(test_hidden_addresses_give_no_functions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
