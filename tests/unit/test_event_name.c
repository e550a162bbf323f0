#include "tests/unit/test.h"

#include <linux/perf_event.h>

#include "collector/live/pmu/event_name.h"

/* libpfm4 has the tables of its own architecture only. */
#ifdef __aarch64__
#define MODEL_EVENT "arm_n1::INST_RETIRED"
#define MODEL_EVENT_CODE 0x08
#else
#define MODEL_EVENT "skl::BR_INST_RETIRED:NEAR_TAKEN"
#define MODEL_EVENT_CODE 0x20c4
#endif

static struct event_spec resolve(const char *name)
{
	struct event_spec event = { 0 };
	struct error err;

	if (event_name_resolve(name, &event, &err) < 0)
		fail_msg("%s", err.message);
	return event;
}

static void test_generic_and_raw_names(void **state)
{
	assert_int_equal(resolve("branch-misses").type, PERF_TYPE_HARDWARE);
	assert_int_equal(resolve("branch-misses").config, PERF_COUNT_HW_BRANCH_MISSES);
	assert_int_equal(resolve("page-faults").type, PERF_TYPE_SOFTWARE);
	assert_int_equal(resolve("r00c0").type, PERF_TYPE_RAW);
	assert_int_equal(resolve("r00c0").config, 0xc0);
	assert_false(resolve("r00c0").model_specific || resolve("cycles").model_specific);
}

static void test_names_from_a_models_table(void **state)
{
	const struct event_spec event = resolve(MODEL_EVENT);

	assert_true(event.model_specific);
	assert_int_equal(event.config & 0xffff, MODEL_EVENT_CODE);
}

static void test_modifiers(void **state)
{
	const struct event_spec plain = resolve("cycles"), user = resolve("cpu-clock:u"), kernel = resolve("cycles:k");

	assert_false(plain.exclude_user || plain.exclude_kernel || plain.needs_kernel);
	assert_true(user.exclude_kernel && !user.exclude_user && !user.needs_kernel);
	assert_true(kernel.exclude_user && kernel.needs_kernel);
	assert_true(resolve("cycles:u:k").needs_kernel);
	assert_int_equal(resolve("cycles:precise=2").precise_ip, 2);
}

/* Profiles of BOLT and AutoFDO users are recorded with names like these. */
static void test_modifiers_as_perf_writes_them(void **state)
{
	assert_int_equal(resolve("cycles:p").precise_ip, 1);
	assert_int_equal(resolve("cycles:upp").precise_ip, 2);
	assert_true(resolve("cycles:upp").exclude_kernel);
	assert_true(resolve("cycles:uk").needs_kernel);
	assert_string_equal(resolve("cycles:upp").name, "cycles:upp");
}

static void test_unusable_names_are_explained(void **state)
{
	static const char *const cases[][2] = {
		{ "cylces", "did you mean cycles?" },  { "instrucions:u", "did you mean instructions?" },
		{ "zzzzzzzzzzzz", "common ones are" }, { "", "\"\"" },
		{ "cycles:bogus", ":u (user space)" }, { "cycles:pppp", ":u (user space)" },
		{ "cycles,instructions", "name one" }, { "cycles:period=1000", "--frequency" },
		{ "cycles:freq=1000", "--frequency" },
	};
	struct event_spec event;
	struct error err;
	char long_name[200] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(event_name_resolve(cases[i][0], &event, &err), -EUSAGE);
		assert_contains(err.message, cases[i][1]);
	}
	memset(long_name, 'a', sizeof(long_name) - 1);
	assert_int_equal(event_name_resolve(long_name, &event, &err), -EUSAGE);
	assert_contains(err.message, "127 bytes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_generic_and_raw_names),
		cmocka_unit_test(test_names_from_a_models_table),
		cmocka_unit_test(test_modifiers),
		cmocka_unit_test(test_modifiers_as_perf_writes_them),
		cmocka_unit_test(test_unusable_names_are_explained),
	};

	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
