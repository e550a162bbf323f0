#include "collector/live/pmu/perf_access.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "common/base/io.h"

#define SET_PARANOID "sudo sysctl kernel.perf_event_paranoid="

bool kernel_setting(const char *procfs, const char *name, long *ret)
{
	CLEANUP(freep) char *text = read_text("%s/sys/kernel/%s", procfs ? procfs : "/proc", name);
	char *end;

	if (!text)
		return false;

	long value = strtol(text, &end, 10);
	if (end == text || *end)
		return false;
	*ret = value;
	return true;
}

PRINTF(2, 3) static struct refusal refusal_make(const char *remedy, const char *cause_format, ...)
{
	struct refusal refusal;
	va_list arguments;

	va_start(arguments, cause_format);
	vsnprintf(refusal.cause, sizeof(refusal.cause), cause_format, arguments);
	va_end(arguments);
	snprintf(refusal.remedy, sizeof(refusal.remedy), "%s", remedy);
	return refusal;
}

uint64_t perf_access_max_frequency(const char *procfs)
{
	long limit = LONG_MAX;

	kernel_setting(procfs, "perf_event_max_sample_rate", &limit);
	return (uint64_t)limit;
}

static struct refusal explain_denial(const char *procfs)
{
	long level = 0;

	kernel_setting(procfs, "perf_event_paranoid", &level);
	if (level >= 3)
		return refusal_make("run as root, or let users sample their own processes with `" SET_PARANOID
				    "2` (0 for the whole host or a cgroup)",
				    "kernel.perf_event_paranoid is %ld, which demands CAP_SYS_ADMIN for any sampling "
				    "(CAP_PERFMON is not enough)",
				    level);
	if (level >= 1)
		return refusal_make(
			"run as root or with CAP_PERFMON, or open the whole host and cgroups to all users "
			"with `" SET_PARANOID "0`",
			"kernel.perf_event_paranoid is %ld, which lets users sample only their own processes", level);
	return refusal_make("run as root or with CAP_PERFMON; if that fails too, look for a denial in the audit log",
			    "the process belongs to another user, or a security module denies perf events");
}

struct refusal perf_access_explain(const char *procfs, int code)
{
	switch (-code) {
	case EACCES:
		return explain_denial(procfs);
	case EPERM:
		return refusal_make("allow the system call: `docker run --cap-add PERFMON`, or "
				    "SystemCallFilter=perf_event_open in a systemd unit",
				    "a seccomp filter or kernel lockdown blocks perf_event_open");
	case ENOSYS:
		return refusal_make("use a kernel built with CONFIG_PERF_EVENTS, outside sandboxes and emulators "
				    "such as gVisor and qemu-user",
				    "this kernel has no perf_event_open");
	case ESRCH:
		return refusal_make("check its PID with `ps`", "the process is gone");
	case EMFILE:
	case ENFILE:
		return refusal_make("raise the limit with `ulimit -n`, or LimitNOFILE= in a systemd unit",
				    "there are no file descriptors left");
	default:
		return refusal_make("run `profctl doctor` to see what this host allows", "perf_event_open says \"%s\"",
				    strerror(-code));
	}
}

struct refusal perf_access_explain_kernel(const char *procfs)
{
	long level = 0;

	if (kernel_setting(procfs, "perf_event_paranoid", &level) && level >= 2)
		return refusal_make("run as root or with CAP_PERFMON, or use `" SET_PARANOID "1`",
				    "kernel.perf_event_paranoid is %ld, which forbids users to sample the kernel",
				    level);
	return refusal_make("look for a denial in the audit log", "a security module forbids sampling the kernel");
}

int perf_access_check_frequency(const char *procfs, uint64_t frequency_hz, struct error *err)
{
	const uint64_t limit = perf_access_max_frequency(procfs);

	if (frequency_hz <= limit)
		return 0;
	return error_set(
		err, -ERANGE,
		"cannot sample at %" PRIu64 " Hz: the kernel's limit is %" PRIu64 " Hz now, and it lowers that by "
		"itself when sampling interrupts run long; use --frequency %" PRIu64 " or less, or `sudo sysctl "
		"kernel.perf_event_max_sample_rate=%" PRIu64 "`",
		frequency_hz, limit, limit, frequency_hz);
}

bool is_capable(unsigned capability)
{
	CLEANUP(freep) char *uid_map = read_text("/proc/self/uid_map");
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (uid_map && !strstr(uid_map, " 4294967295"))
		return false;
	return syscall(SYS_capget, &header, sets) == 0 && (sets[capability / 32].effective >> (capability % 32) & 1);
}
