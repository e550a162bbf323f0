#include "tests/unit/test.h"

#include "collector/live/filter.h"

#define ONE(glob)                                                                                                      \
	{                                                                                                              \
		(char *[]){ (char *)(glob) }, 1                                                                        \
	}

static const struct filter_subject getty = { "/system.slice/system-serial\\x2dgetty.slice/getty@tty1.service/inner",
					     "/usr/sbin/agetty", "/usr/lib/libc.so.6" };

static void expect(struct filter_rules rules, bool matches)
{
	assert_int_equal(filter_keeps(&(struct filter){ .include = rules }, &getty), matches);
	assert_int_equal(filter_keeps(&(struct filter){ .exclude = rules }, &getty), !matches);
	assert_false(filter_keeps(&(struct filter){ rules, rules }, &getty));
}

static void test_globs(void **state)
{
	static const struct {
		const char *unit, *cgroup, *binary;
	} hits[] = {
		{ "getty@tty1.service", "/system.slice", "agetty" },
		{ "getty@tty1", "/system.slice/", "/usr/sbin/agetty" },
		{ "getty@*", "/", "libc.so*" },
		{ "system.slice", "*/inner", "/usr/*" },
		{ "system-serial\\x2dgetty.slice", "/*.slice/*.service", "*/sbin/*" },
	}, misses[] = {
		{ "getty", "/system", "getty" },
		{ "inner", "/inner", "/usr/sbin" },
		{ "system", "/user.slice/*", "usr*" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(hits) + ARRAY_SIZE(misses); i++) {
		bool hit = i < ARRAY_SIZE(hits);
		const typeof(*hits) *row = hit ? &hits[i] : &misses[i - ARRAY_SIZE(hits)];

		expect((struct filter_rules){ .units = ONE(row->unit) }, hit);
		expect((struct filter_rules){ .cgroups = ONE(row->cgroup) }, hit);
		expect((struct filter_rules){ .binaries = ONE(row->binary) }, hit);
	}
	expect((struct filter_rules){ .units = ONE("nginx"), .binaries = ONE("agetty") }, true);
}

static void test_a_process_that_cannot_be_placed_is_left_out(void **state)
{
	const struct filter_subject unknown = { .file = "/bin/true" };

	assert_false(filter_keeps(&(struct filter){ .exclude.units = ONE("vault") }, &unknown));
	assert_true(filter_keeps(&(struct filter){ .exclude.binaries = ONE("vault") }, &unknown));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_globs),
		cmocka_unit_test(test_a_process_that_cannot_be_placed_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
