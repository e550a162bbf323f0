/* Plans for machines that we lack: a sysfs tree for each, and the refusals of its kernel driver. */
#include "tests/unit/test.h"

#include <ftw.h>
#include <sys/stat.h>

#include "collector/live/pmu/plan.h"
#include "common/base/io.h"

struct fake_pmu {
	const char *name;
	unsigned type;
	const char *cpus; /* NULL where sysfs has no such file */
	int (*driver)(const struct perf_event_attr *attr);
	const char *depth, *marker; /* caps/branches, and a file that tells the vendor */
};

struct machine {
	struct fake_pmu pmus[3];
	const char *online;
	const char *model, *max_khz; /* caps/pmu_name, and the last CPU's cpuinfo_max_freq */
	bool ibs;
	int paranoid;	       /* for a user without capabilities */
	bool cpu_wide;	       /* the target is the whole host */
	bool no_extended_type; /* Arm in Linux 6.1 */
	enum branch_policy branches;
	int error, error_from_trial, trials;
};

static char root[] = "/tmp/profd-plan-XXXXXX";
static struct pmu_plan plan;
static struct error err;

static int intel(const struct perf_event_attr *attr)
{
	return 0;
}

static int intel_atom(const struct perf_event_attr *attr)
{
	return attr->precise_ip > 1 ? -EOPNOTSUPP : 0;
}

static int amd(const struct perf_event_attr *attr)
{
	if (!attr->precise_ip)
		return 0;
	if (attr->precise_ip == 3)
		return -EOPNOTSUPP;
	if (attr->config != PERF_COUNT_HW_CPU_CYCLES)
		return -ENOENT;
	return attr->exclude_idle || attr->exclude_guest || attr->exclude_kernel || attr->exclude_hv ? -EINVAL : 0;
}

static int arm(const struct perf_event_attr *attr)
{
	return attr->exclude_idle ? -EOPNOTSUPP : 0;
}

static int old_arm(const struct perf_event_attr *attr)
{
	return attr->exclude_idle ? -EPERM : 0;
}

static int no_interrupt(const struct perf_event_attr *attr)
{
	return -EOPNOTSUPP;
}

static int no_branches(const struct perf_event_attr *attr)
{
	return attr->branch_sample_type ? -EOPNOTSUPP : 0;
}

static int busy_lbr(const struct perf_event_attr *attr)
{
	return attr->branch_sample_type ? -EBUSY : 0;
}

static int zen4(const struct perf_event_attr *attr)
{
	return attr->branch_sample_type && attr->precise_ip ? -EOPNOTSUPP : amd(attr);
}

static int zen3(const struct perf_event_attr *attr)
{
	if (attr->branch_sample_type &&
	    (attr->type != PERF_TYPE_RAW || attr->config != 0xc4 || attr->freq || attr->sample_period <= 16))
		return -EINVAL;
	return zen4(attr);
}

static bool covers(const struct fake_pmu *pmu, int cpu)
{
	CLEANUP(cpu_list_clear) struct cpu_list cpus = { 0 };

	return !pmu->cpus || (cpu_list_parse(pmu->cpus, &cpus) == 0 && cpu_list_has(&cpus, cpu));
}

static int fake_open(void *context, const struct perf_event_attr *attr, int cpu)
{
	struct machine *machine = context;
	const unsigned extended = attr->type == PERF_TYPE_HARDWARE ? (unsigned)(attr->config >> 32) : 0;

	assert_true(attr->size == sizeof(*attr) && attr->inherit);
	assert_int_equal(attr->freq, attr->type == PERF_TYPE_SOFTWARE);
	assert_true(attr->sample_period > 0);
	assert_int_equal(attr->sample_type, PERF_SAMPLE_IP | (attr->branch_sample_type ? PERF_SAMPLE_BRANCH_STACK : 0));
	if (attr->branch_sample_type)
		assert_int_equal(attr->branch_sample_type,
				 PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER |
					 (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL));
	if (machine->error && machine->trials++ >= machine->error_from_trial)
		return machine->error;
	if (machine->paranoid >= 3 || (machine->paranoid >= 2 && !attr->exclude_kernel) ||
	    (machine->paranoid >= 1 && machine->cpu_wide))
		return -EACCES;
	if (!covers(&(struct fake_pmu){ .cpus = machine->online }, cpu))
		return -ENODEV;
	if (attr->type == PERF_TYPE_SOFTWARE)
		return no_branches(attr);
	for (const struct fake_pmu *pmu = machine->pmus; pmu->driver; pmu++) {
		unsigned type = attr->type;

		if (type == PERF_TYPE_HARDWARE && extended && !machine->no_extended_type)
			type = extended;
		else if (type == PERF_TYPE_HARDWARE && !extended)
			type = starts_with(pmu->name, "arm") ? pmu->type : PERF_TYPE_RAW;
		if (type == pmu->type && covers(pmu, cpu))
			return pmu->driver(attr);
	}
	return -ENOENT;
}

static uint64_t fake_measure(const struct perf_event_attr *attr)
{
	return 1987654321;
}

PRINTF(3, 4) static void put(const char *folder, const char *name, const char *format, ...)
{
	CLEANUP(freep) char *path = xasprintf("%s/%s/%s", root, folder, name);
	va_list arguments;

	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	CLEANUP(fclosep) FILE *file = fopen(path, "we");
	assert_non_null(file);
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

/* Leaves the outcome in `plan` and `err`. */
static int make_at(struct machine machine, const char *event, uint64_t frequency_hz)
{
	const struct pmu_host host = {
		.sysfs = root, .procfs = root, .try_open = fake_open, .measure = fake_measure, .context = &machine
	};
	const struct pmu_request request = {
		event, frequency_hz, { .sample_type = PERF_SAMPLE_IP, .inherit = 1 }, machine.branches
	};

	memset(root + sizeof(root) - 7, 'X', 6);
	assert_non_null(mkdtemp(root));
	put("devices/system/cpu", "possible", "0-7\n");
	put("devices/system/cpu", "online", "%s\n", machine.online ? machine.online : "0-7");
	put("sys/kernel", "perf_event_paranoid", "%d\n", machine.paranoid);
	put("sys/kernel", "perf_event_max_sample_rate", "4000\n");
	put("bus/event_source/devices/software", "type", "1\n");
	put("bus/event_source/devices/arm_spe_0", "type", "20\n");
	put("bus/event_source/devices/arm_spe_0", "cpumask", "0-7\n");
	if (machine.ibs)
		put("bus/event_source/devices/ibs_op", "type", "11\n");
	if (machine.model)
		put("bus/event_source/devices/cpu", "caps/pmu_name", "%s\n", machine.model);
	if (machine.max_khz) {
		put("devices/system/cpu/cpu0/cpufreq", "cpuinfo_max_freq", "1000000\n");
		put("devices/system/cpu/cpu7/cpufreq", "cpuinfo_max_freq", "%s\n", machine.max_khz);
	}
	for (const struct fake_pmu *pmu = machine.pmus; pmu->name; pmu++) {
		CLEANUP(freep) char *folder = xasprintf("bus/event_source/devices/%s", pmu->name);

		put(folder, "type", "%u\n", pmu->type);
		if (pmu->cpus)
			put(folder, "cpus", "%s\n", pmu->cpus);
		if (pmu->depth)
			put(folder, "caps/branches", "%s\n", pmu->depth);
		if (pmu->marker)
			put(folder, pmu->marker, "text\n");
	}
	pmu_plan_clear(&plan);

	int r = pmu_plan_make(&host, &request, &plan, &err);
	assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
	return r;
}

static int make(struct machine machine, const char *event)
{
	return make_at(machine, event, 99);
}

static void expect_plan(struct machine machine, const char *event, const char *chosen, size_t choices)
{
	if (make(machine, event) < 0)
		fail_msg("%s", err.message);
	assert_string_equal(plan.event, chosen);
	assert_int_equal(plan.choices.count, choices);
}

static const struct perf_event_attr *expect_choice(size_t index, const char *name, const char *cpus, unsigned precise)
{
	const struct pmu_choice *choice = &plan.choices.items[index];
	CLEANUP(freep) char *text = cpu_list_format(&choice->cpus);

	assert_string_equal(choice->name, name);
	assert_string_equal(text, cpus);
	assert_int_equal(choice->attr.precise_ip, precise);
	return &choice->attr;
}

#define ONE_PMU(driver) .pmus = { { "cpu", 4, NULL, driver } }
#define HYBRID(atom) .pmus = { { "cpu_atom", 10, "4-7", atom }, { "cpu_core", 4, "0-3", intel } }
#define BIG_LITTLE .pmus = { { "armv8_cortex_a55", 8, "0-5", arm }, { "armv8_cortex_a76", 9, "6-7", arm } }

static void test_intel_leaves_what_exists_once(void **state)
{
	expect_plan((struct machine){ ONE_PMU(intel), .online = "2-3", .model = "skylake" }, NULL, "cycles", 1);

	const struct perf_event_attr *attr = expect_choice(0, "cpu", "0-7", 2);
	assert_true(plan.kernel && !attr->exclude_kernel && attr->exclude_idle);
	assert_int_equal(plan.reasons.count, 0);

	expect_plan((struct machine){ ONE_PMU(intel), .model = "ivybridge" }, NULL, "cycles", 1);
	expect_choice(0, "cpu", "0-7", 1);
	expect_plan((struct machine){ ONE_PMU(intel), .model = "goldmont" }, NULL, "cycles", 1);
	expect_choice(0, "cpu", "0-7", 0);
	expect_plan((struct machine){ ONE_PMU(intel) }, "cycles:ppp", "cycles", 1);
	expect_choice(0, "cpu", "0-7", 3);
}

static void test_amd_gets_ibs_only_when_asked(void **state)
{
	expect_plan((struct machine){ ONE_PMU(amd), .ibs = true }, NULL, "cycles", 1);
	assert_true(expect_choice(0, "cpu", "0-7", 0)->exclude_guest);
	assert_contains(plan.reasons.items[0], "no precise addresses");

	expect_plan((struct machine){ ONE_PMU(amd), .ibs = true }, "cycles:pp", "cycles", 1);
	assert_false(expect_choice(0, "cpu", "0-7", 2)->exclude_idle);
}

static void test_all_core_types_get_one_fixed_period(void **state)
{
	expect_plan((struct machine){ HYBRID(intel_atom), .max_khz = "4950000" }, NULL, "cycles", 2);
	assert_false(plan.rate_is_guessed);
	vec_each(choice, &plan.choices)
		assert_int_equal(choice->attr.sample_period, 50000001);
	pmu_plan_set_frequency(&plan, 990);
	vec_each(choice, &plan.choices)
		assert_int_equal(choice->attr.sample_period, 5000001);

	assert_int_equal(make_at((struct machine){ ONE_PMU(intel) }, NULL, 1000), 0);
	assert_int_equal(plan.choices.items[0].attr.sample_period, 2000001);
	expect_plan((struct machine){ ONE_PMU(intel) }, "cache-misses", "cache-misses", 1);
	assert_true(plan.rate_is_guessed);
	expect_plan((struct machine){ ONE_PMU(no_interrupt) }, NULL, "cpu-clock", 1);
	assert_int_equal(plan.events_per_second, 0);
}

static void test_arm_keeps_idle_and_claims_no_precision(void **state)
{
	expect_plan((struct machine){ .pmus = { { "armv8_pmuv3_0", 8, "0-7", old_arm } } }, NULL, "cycles", 1);
	assert_false(expect_choice(0, "armv8_pmuv3_0", "0-7", 0)->exclude_idle);
	assert_true(plan.kernel);
}

static void test_a_virtual_machine_gets_the_clock(void **state)
{
	expect_plan((struct machine){ 0 }, NULL, "cpu-clock", 1);
	assert_true(expect_choice(0, "software", "0-7", 0)->exclude_idle);
	assert_contains(plan.reasons.items[0], "no hardware PMU");

	expect_plan((struct machine){ ONE_PMU(no_interrupt) }, NULL, "cpu-clock", 1);
	assert_contains(plan.reasons.items[0], "the cpu PMU refuses");
}

static void test_each_core_type_gets_its_own_choice(void **state)
{
	expect_plan((struct machine){ HYBRID(intel_atom) }, NULL, "cycles", 2);
	assert_int_equal(expect_choice(0, "cpu_core", "0-3", 2)->config, 0);
	assert_int_equal(expect_choice(1, "cpu_atom", "4-7", 1)->config, UINT64_C(10) << 32);

	expect_plan((struct machine){ HYBRID(intel_atom) }, "r00c0", "r00c0", 2);
	assert_int_equal(expect_choice(1, "cpu_atom", "4-7", 1)->type, 10);

	expect_plan((struct machine){ BIG_LITTLE }, NULL, "cycles", 2);
	assert_int_equal(expect_choice(1, "armv8_cortex_a76", "6-7", 0)->config, UINT64_C(9) << 32);

	expect_plan((struct machine){ BIG_LITTLE, .no_extended_type = true }, NULL, "cycles", 2);
	assert_int_equal(expect_choice(1, "armv8_cortex_a76", "6-7", 0)->config, 0);
}

static void test_core_types_fall_back_together(void **state)
{
	expect_plan((struct machine){ HYBRID(no_interrupt) }, NULL, "cpu-clock", 1);
	expect_choice(0, "software", "0-7", 0);
	assert_int_equal(plan.reasons.count, 1);
	assert_contains(plan.reasons.items[0], "cpu_atom");

	expect_plan((struct machine){ .pmus = { { "armv8_cortex_a55", 8, "0-5", arm } } }, NULL, "cpu-clock", 1);
	assert_contains(plan.reasons.items[0], "CPU 6");
}

static void test_offline_cpus_are_not_tried(void **state)
{
	expect_plan((struct machine){ BIG_LITTLE, .online = "1-5,7" }, NULL, "cycles", 2);
	expect_choice(1, "armv8_cortex_a76", "6-7", 0);
	expect_plan((struct machine){ BIG_LITTLE, .online = "0-5" }, NULL, "cycles", 1);
}

static void test_the_kernel_is_given_up_unless_it_was_asked_for(void **state)
{
	const struct machine machine = { ONE_PMU(intel), .paranoid = 2 };

	expect_plan(machine, NULL, "cycles", 1);
	assert_false(plan.kernel);
	assert_contains(plan.reasons.items[0], "perf_event_paranoid=1");

	expect_plan(machine, "cycles:u", "cycles:u", 1);
	assert_false(plan.kernel);
	assert_int_equal(plan.reasons.count, 0);

	assert_int_equal(make(machine, "cycles:k"), -EACCES);
	assert_contains(err.message, "perf_event_paranoid=1");
}

static void test_denials_name_their_fix(void **state)
{
	assert_int_equal(make((struct machine){ .paranoid = 3 }, NULL), -EACCES);
	assert_contains(err.message, "CAP_SYS_ADMIN");
	assert_contains(err.message, "sysctl kernel.perf_event_paranoid=2");

	assert_int_equal(make((struct machine){ .paranoid = 2, .cpu_wide = true }, NULL), -EACCES);
	assert_contains(err.message, "with CAP_PERFMON");
	assert_contains(err.message, "sysctl kernel.perf_event_paranoid=0");

	assert_int_equal(make((struct machine){ .error = -EPERM }, NULL), -EPERM);
	assert_contains(err.message, "seccomp");
}

static void test_a_named_event_is_never_replaced(void **state)
{
	assert_int_equal(make((struct machine){ 0 }, "cycles"), -ENOENT);
	assert_contains(err.message, "no hardware PMU");
	assert_int_equal(make((struct machine){ HYBRID(intel_atom) }, "cycles:precise=2"), -EOPNOTSUPP);
	assert_contains(err.message, "cpu_atom");
	assert_int_equal(make((struct machine){ .paranoid = 3 }, "cylces"), -EUSAGE);

	expect_plan((struct machine){ HYBRID(intel_atom) }, "page-faults", "page-faults", 1);
	expect_plan((struct machine){ ONE_PMU(intel) }, "CPU-CYCLES", "cycles", 1);
}

static void test_the_kernels_rate_limit_is_explained(void **state)
{
	assert_int_equal(make_at((struct machine){ 0 }, NULL, 4000), 0);
	assert_int_equal(make_at((struct machine){ 0 }, NULL, 4001), -ERANGE);
	assert_contains(err.message, "--frequency 4000");
	assert_contains(err.message, "perf_event_max_sample_rate=4001");
}

static void test_a_target_that_goes_at_any_trial_is_reported(void **state)
{
	struct machine machine = { HYBRID(no_branches), .branches = BRANCHES_AUTO, .error = -ESRCH };
	int r;

	while ((r = make(machine, NULL)) == -ESRCH)
		machine.error_from_trial++;
	assert_int_equal(r, 0);
	assert_true(machine.error_from_trial > 3);
	assert_string_equal(plan.event, "cycles");
}

#define AUTO .branches = BRANCHES_AUTO
#define LBR(driver) .pmus = { { "cpu", 4, NULL, driver, "32", "caps/pmu_name" } }
#define BRS .pmus = { { "cpu", 4, NULL, zen3, "16", "events/branch-brs" } }, .ibs = true

static void expect_branches(struct machine machine, const char *event, const char *chosen, const char *hardware,
			    unsigned depth)
{
	expect_plan(machine, event, chosen, 1);
	assert_true(plan.branches && plan.choices.items[0].branch_attr.branch_sample_type);
	assert_false(plan.choices.items[0].attr.branch_sample_type || plan.choices.items[0].branch_attr.precise_ip);
	assert_string_equal(plan.choices.items[0].branch_hardware, hardware);
	assert_int_equal(plan.choices.items[0].branch_depth, depth);
}

static void test_each_kind_of_branch_hardware_is_used(void **state)
{
	expect_branches((struct machine){ LBR(intel), AUTO }, NULL, "cycles", "Intel LBR", 32);
	assert_int_equal(plan.reasons.count, 0);
	expect_branches((struct machine){ LBR(intel), AUTO, .paranoid = 2 }, "instructions", "instructions",
			"Intel LBR", 32);
	expect_branches((struct machine){ .pmus = { { "cpu", 4, NULL, zen4, "16" } }, .ibs = true, AUTO }, NULL,
			"cycles", "AMD LbrExtV2", 16);
	expect_choice(0, "cpu", "0-7", 0);
	expect_branches((struct machine){ .pmus = { { "armv9_0", 8, "0-7", arm, "64" } }, AUTO }, NULL, "cycles",
			"Arm BRBE", 64);
	expect_branches((struct machine){ .pmus = { { "armv9_0", 8, "0-7", arm } }, AUTO }, NULL, "cycles", "Arm BRBE",
			0);

	expect_plan((struct machine){ LBR(intel), .branches = BRANCHES_OFF }, NULL, "cycles", 1);
	assert_false(plan.branches || plan.choices.items[0].attr.branch_sample_type);
}

static void test_brs_gets_its_own_event_beside_cycles(void **state)
{
	expect_branches((struct machine){ BRS, AUTO }, "r00c4", "r00c4", "AMD BRS", 16);
	assert_string_equal(plan.branch_event, "r00c4");
	expect_branches((struct machine){ BRS, AUTO }, NULL, "cycles", "AMD BRS", 16);
	assert_string_equal(plan.branch_event, "branch-brs");
	pmu_plan_set_branch_frequency(&plan, 4000);
	assert_int_equal(plan.choices.items[0].branch_attr.sample_period, 100001);
}

static void test_a_burst_weighs_as_much_as_the_time_it_stands_for(void **state)
{
	expect_branches((struct machine){ LBR(intel), AUTO }, NULL, "cycles", "Intel LBR", 32);
	assert_int_equal(pmu_plan_branch_weight(&plan, 99, 1), pmu_plan_period(&plan, 99));
	assert_int_equal(pmu_plan_branch_weight(&plan, 3960, 40), pmu_plan_period(&plan, 99));
	assert_int_equal(pmu_plan_branch_weight(&plan, 4000, 80), pmu_plan_period(&plan, 50));
}

static void test_auto_outlasts_a_program_that_holds_the_branch_records(void **state)
{
	expect_branches((struct machine){ LBR(busy_lbr), AUTO }, NULL, "cycles", "Intel LBR", 32);
	assert_int_equal(make((struct machine){ LBR(busy_lbr), .branches = BRANCHES_ON }, NULL), -EBUSY);
	assert_contains(err.message, "another program");
}

static void test_without_branches_auto_says_why_and_on_fails(void **state)
{
	const struct {
		struct machine machine;
		const char *event, *fallback, *why;
	} cases[] = {
		{ { .paranoid = 0 }, NULL, "cpu-clock", "no hardware PMU" },
		{ { ONE_PMU(no_branches) }, NULL, "cycles", "the cpu PMU has none" },
		{ { LBR(no_branches) }, NULL, "cycles", "refuses Intel LBR" },
		{ { LBR(intel) }, "cpu-clock", "cpu-clock", "not an event of the CPU" },
		{ { HYBRID(no_branches) }, NULL, "cycles", "cpu_atom" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct machine machine = cases[i].machine;

		machine.branches = BRANCHES_AUTO;
		assert_int_equal(make(machine, cases[i].event), 0);
		assert_string_equal(plan.event, cases[i].fallback);
		assert_contains(*vec_last(&plan.reasons), cases[i].why);
		vec_each(choice, &plan.choices)
			assert_false(plan.branches || choice->attr.branch_sample_type || choice->branch_hardware);

		machine.branches = BRANCHES_ON;
		assert_true(make(machine, cases[i].event) < 0);
		assert_contains(err.message, cases[i].why);
		assert_contains(err.message, "--branches auto");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_intel_leaves_what_exists_once),
		cmocka_unit_test(test_amd_gets_ibs_only_when_asked),
		cmocka_unit_test(test_all_core_types_get_one_fixed_period),
		cmocka_unit_test(test_arm_keeps_idle_and_claims_no_precision),
		cmocka_unit_test(test_a_virtual_machine_gets_the_clock),
		cmocka_unit_test(test_each_core_type_gets_its_own_choice),
		cmocka_unit_test(test_core_types_fall_back_together),
		cmocka_unit_test(test_offline_cpus_are_not_tried),
		cmocka_unit_test(test_the_kernel_is_given_up_unless_it_was_asked_for),
		cmocka_unit_test(test_denials_name_their_fix),
		cmocka_unit_test(test_a_named_event_is_never_replaced),
		cmocka_unit_test(test_the_kernels_rate_limit_is_explained),
		cmocka_unit_test(test_a_target_that_goes_at_any_trial_is_reported),
		cmocka_unit_test(test_each_kind_of_branch_hardware_is_used),
		cmocka_unit_test(test_brs_gets_its_own_event_beside_cycles),
		cmocka_unit_test(test_a_burst_weighs_as_much_as_the_time_it_stands_for),
		cmocka_unit_test(test_auto_outlasts_a_program_that_holds_the_branch_records),
		cmocka_unit_test(test_without_branches_auto_says_why_and_on_fails),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
