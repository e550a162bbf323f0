#include "collector/live/doctor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>

#include "collector/live/pmu/perf_access.h"
#include "collector/live/pmu/plan.h"
#include "collector/live/sampler/event_totals.h"
#include "collector/live/sampler/target.h"
#include "collector/probes/probe_access.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

/* The kernel's default allowance for each CPU: a ring of this size and its header page. */
#define USUAL_RING_BYTES (512 * KIB)
/* Descriptors that are not events, and the threads of a large server. */
#define SPARE_DESCRIPTORS 128
#define USUAL_THREADS 256
#define EVENTS_FOR_A_THREAD 5 /* on each CPU */

struct trial_target {
	int pid;
	unsigned long flags;
};

PRINTF(5, 6)
static void add_check(struct doctor_checks *checks, const char *id, enum doctor_status status, const char *remedy,
		      const char *format, ...)
{
	struct doctor_check check = { id, status };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(check.message, sizeof(check.message), format, arguments);
	va_end(arguments);
	snprintf(check.remedy, sizeof(check.remedy), "%s", remedy ?: "");
	vec_push(checks, check);
}

#define add_ok(checks, id, ...) add_check(checks, id, DOCTOR_OK, NULL, __VA_ARGS__)
#define add_warning(checks, id, remedy, ...) add_check(checks, id, DOCTOR_WARNING, remedy, __VA_ARGS__)

static int try_open(void *context, const struct perf_event_attr *attr, int cpu)
{
	const struct trial_target *target = context;
	struct perf_event_attr disabled = *attr;

	disabled.disabled = 1;

	CLEANUP(closep) int fd = perf_open(&disabled, target->pid, cpu, target->flags);
	return MIN(fd, 0);
}

static int try_clock(struct trial_target target, bool kernel)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_SECOND,
		.exclude_kernel = !kernel,
		.exclude_hv = !kernel,
	};

	return try_open(&target, &attr, MAX(sched_getcpu(), 0));
}

static bool check_own_processes(struct doctor_checks *checks)
{
	int r = try_clock((struct trial_target){ 0 }, false);

	if (r < 0) {
		const struct refusal refusal = perf_access_explain(NULL, r);

		add_check(checks, "own-processes", DOCTOR_ERROR, refusal.remedy, "nothing can be sampled: %s",
			  refusal.cause);
		return false;
	}
	add_ok(checks, "own-processes", "your own processes can be sampled");
	return true;
}

static bool check_whole_host(struct doctor_checks *checks)
{
	int r = try_clock((struct trial_target){ .pid = -1 }, false);

	if (r < 0) {
		const struct refusal refusal = perf_access_explain(NULL, r);

		add_warning(checks, "whole-host", refusal.remedy, "the whole host and cgroups cannot be sampled: %s",
			    refusal.cause);
		return false;
	}
	add_ok(checks, "whole-host", "the whole host can be sampled");
	return true;
}

static void check_kernel(struct doctor_checks *checks)
{
	const struct refusal refusal = perf_access_explain_kernel(NULL);

	if (try_clock((struct trial_target){ 0 }, true) < 0)
		add_warning(checks, "kernel", refusal.remedy, "only user space can be sampled: %s", refusal.cause);
	else
		add_ok(checks, "kernel", "time in the kernel can be sampled");
}

static void check_event(struct doctor_checks *checks, bool whole_host)
{
	struct trial_target target = { .pid = whole_host ? -1 : 0 };
	const struct pmu_host host = {
		.sysfs = "/sys", .try_open = try_open, .measure = event_totals_measure, .context = &target
	};
	const struct pmu_request request = { .frequency_hz = 1,
					     .base.sample_type = PERF_SAMPLE_IP,
					     .branches = BRANCHES_AUTO };
	CLEANUP(pmu_plan_clear) struct pmu_plan plan = { 0 };
	CLEANUP(freep) char *text = NULL;
	struct error err;
	long limit;

	if (pmu_plan_make(&host, &request, &plan, &err) < 0) {
		add_check(checks, "event", DOCTOR_ERROR, err.message, "no event can be chosen");
		return;
	}
	text_append(&text, "profd would sample %s", plan.event);
	if (plan.branches)
		text_append(&text, " with bursts of branch records (%s)", plan.choices.items[0].branch_hardware);
	if (kernel_setting(NULL, "perf_event_max_sample_rate", &limit))
		text_append(&text, ", at up to %s Hz", format_count((uint64_t)limit).text);
	/* Without the kernel, the first reason repeats the check before this one. */
	for (size_t i = !plan.kernel; i < plan.reasons.count; i++)
		text_append(&text, "; %s", plan.reasons.items[i]);
	add_ok(checks, "event", "%s", text);
}

/* Hidden addresses read as zero. So do a few real ones, of per-CPU data, at the start. */
static bool kallsyms_has_addresses(FILE *file)
{
	char line[1024];

	for (int i = 0; i < 1000 && fgets(line, sizeof(line), file); i++)
		if (strtoull(line, NULL, 16))
			return true;
	return false;
}

static void check_kallsyms(struct doctor_checks *checks)
{
	CLEANUP(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	const char *remedy = "run as root or with CAP_SYSLOG, or use `sudo sysctl kernel.kptr_restrict=0 "
			     "kernel.perf_event_paranoid=1`";
	long restriction = 0;

	if (file && kallsyms_has_addresses(file)) {
		add_ok(checks, "kallsyms", "kernel samples can be named");
		return;
	}
	kernel_setting(NULL, "kptr_restrict", &restriction);
	if (!file)
		remedy = "use a kernel built with CONFIG_KALLSYMS; in a systemd unit, turn off ProtectKernelTunables=, "
			 "ProtectKernelLogs= and ProcSubset=";
	else if (restriction >= 2)
		remedy = "use `sudo sysctl kernel.kptr_restrict=1`, and run as root or with CAP_SYSLOG";
	add_warning(checks, "kallsyms", remedy, "kernel samples get no names: /proc/kallsyms %s",
		    file ? "hides its addresses" : "cannot be opened");
}

static void check_other_users(struct doctor_checks *checks)
{
	const char *remedy = "run as root, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";

	if (!is_capable(CAP_SYS_PTRACE))
		add_warning(
			checks, "other-users", remedy,
			"the memory maps of other users' processes cannot be read, so their samples may stay unmapped");
	else if (!is_capable(CAP_DAC_READ_SEARCH) && !is_capable(CAP_DAC_OVERRIDE))
		add_warning(checks, "other-users", remedy,
			    "other users' private binaries cannot be read, so get no names");
	else
		add_ok(checks, "other-users", "other users' memory maps and binaries can be read");
}

/* The kernel asks for the same capability whoever owns the mapping, so one of our own will tell. */
static bool can_follow_map_files(void)
{
	CLEANUP(closedirp) DIR *mappings = opendir("/proc/self/map_files");

	for (const struct dirent *entry; mappings && (entry = readdir(mappings));) {
		if (entry->d_name[0] == '.')
			continue;

		CLEANUP(closep) int fd = openat(dirfd(mappings), entry->d_name, O_PATH | O_CLOEXEC);
		return fd >= 0;
	}
	return false;
}

static void check_deleted_binaries(struct doctor_checks *checks)
{
	if (can_follow_map_files())
		add_ok(checks, "deleted-binaries", "binaries that were deleted or replaced while running can be read");
	else
		add_warning(checks, "deleted-binaries",
			    "run as root, or with CAP_CHECKPOINT_RESTORE (CAP_SYS_ADMIN before Linux 5.9)",
			    "a library that was deleted or replaced before profd saw it gets no names: "
			    "/proc/PID/map_files is closed");
}

static void check_locked_memory(struct doctor_checks *checks, uint64_t cpus)
{
	const uint64_t per_cpu = USUAL_RING_BYTES + (uint64_t)getpagesize();
	long level = 0, allowance_kib = 0;
	struct rlimit limit = { 0 };

	kernel_setting(NULL, "perf_event_paranoid", &level);
	kernel_setting(NULL, "perf_event_mlock_kb", &allowance_kib);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (is_capable(CAP_IPC_LOCK) || level < 0 || limit.rlim_cur == RLIM_INFINITY) {
		add_ok(checks, "locked-memory", "sample buffers may be of any size");
		return;
	}

	const uint64_t allowed = (uint64_t)allowance_kib * KIB + limit.rlim_cur / cpus;
	CLEANUP(freep)
	char *remedy =
		xasprintf("use `sudo sysctl kernel.perf_event_mlock_kb=%" PRIu64 "`, raise `ulimit -l`, or run with "
			  "CAP_IPC_LOCK",
			  per_cpu / KIB);
	if (allowed < per_cpu)
		add_warning(checks, "locked-memory", remedy,
			    "only %s for each CPU can be locked for sample buffers, so samples may be lost",
			    format_size(allowed).text);
	else
		add_ok(checks, "locked-memory", "%s for each CPU can be locked, less what your other profilers hold",
		       format_size(allowed).text);
}

static void check_descriptors(struct doctor_checks *checks, uint64_t cpus)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);

	const uint64_t threads =
		(limit.rlim_max - MIN(limit.rlim_max, SPARE_DESCRIPTORS)) / (cpus * EVENTS_FOR_A_THREAD);
	CLEANUP(freep)
	char *remedy =
		xasprintf("raise the hard limit to %" PRIu64 " or more: `ulimit -Hn` as root, or LimitNOFILE= in a "
			  "systemd unit",
			  cpus * EVENTS_FOR_A_THREAD * USUAL_THREADS + SPARE_DESCRIPTORS);
	const bool enough = threads >= USUAL_THREADS;

	add_check(checks, "descriptors", enough ? DOCTOR_OK : DOCTOR_WARNING, enough ? NULL : remedy,
		  "the limit of %s descriptors lets --pid attach to %sabout %s threads",
		  format_count(limit.rlim_max).text, enough ? "" : "only ", format_count(threads).text);
}

static void check_cgroup(struct doctor_checks *checks, bool whole_host)
{
	CLEANUP(freep) char *mount = perf_cgroup_mount();

	if (!mount) {
		add_warning(checks, "cgroup", "use `sudo mount -t cgroup2 none /sys/fs/cgroup`",
			    "--cgroup cannot be used: no hierarchy with the perf_event controller is mounted");
		return;
	}
	if (!whole_host) {
		const struct refusal refusal = perf_access_explain(NULL, -EACCES);

		add_warning(checks, "cgroup", refusal.remedy,
			    "--cgroup cannot be used: it needs the same permission as the whole host");
		return;
	}

	CLEANUP(closep) int fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? -errno : try_clock((struct trial_target){ fd, PERF_FLAG_PID_CGROUP }, false);
	if (r < 0)
		add_warning(checks, "cgroup",
			    "boot a kernel built with CONFIG_CGROUP_PERF, without cgroup_disable=perf_event",
			    "--cgroup cannot be used: an event on %s is refused (%s)", mount, strerror(-r));
	else
		add_ok(checks, "cgroup", "cgroups below %s can be sampled", mount);
}

static void check_probes(struct doctor_checks *checks)
{
	struct probe_obstacle obstacle = { 0 };

	if (probe_access_try(&obstacle) < 0)
		add_warning(checks, "probes", obstacle.remedy,
			    "no probes can be set, so no function can be shown dead: %s", obstacle.cause);
	else if (!is_capable(CAP_SYS_ADMIN))
		add_warning(checks, "probes",
			    "grant CAP_SYS_ADMIN, or accept the risk with `profctl watch --unprotected`",
			    "readers of a watched file cannot be kept from meeting its probes");
	else
		add_ok(checks, "probes", "functions can be watched with entry probes%s",
		       probe_access_layout() ? ", through tracefs" : "");
}

struct doctor_checks doctor_examine(void)
{
	const uint64_t cpus = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	struct doctor_checks checks = { 0 };
	bool whole_host = false;

	if (check_own_processes(&checks)) {
		whole_host = check_whole_host(&checks);
		check_kernel(&checks);
		check_event(&checks, whole_host);
	}
	check_kallsyms(&checks);
	check_other_users(&checks);
	check_deleted_binaries(&checks);
	check_locked_memory(&checks, cpus);
	check_descriptors(&checks, cpus);
	check_cgroup(&checks, whole_host);
	check_probes(&checks);
	return checks;
}
