#include "collector/probes/probe_access.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "collector/live/pmu/perf_access.h"
#include "collector/lock.h"
#include "collector/probes/bpf/recorder.h"
#include "collector/probes/tracefs/group.h"
#include "common/base/io.h"
#include "common/base/text/text.h"

#define MAX_BTF_BYTES (256 * MIB)

static const struct uprobe_layout *_Atomic chosen_layout;

struct probe_obstacle probe_access_explain(int code, struct probe_standing standing)
{
	const bool denied = code == -EPERM || code == -EACCES;

	if (code == -EINVAL || code == -E2BIG)
		return (struct probe_obstacle){
			"the kernel lacks BPF features that they need",
			"use Linux 5.10 or later, built with CONFIG_BPF_EVENTS, "
			"or build the program with Clang's instrumentation: see docs/reference/cold-coverage.md"
		};
	if (denied && !standing.capable)
		return (struct probe_obstacle){ "they need both CAP_BPF and CAP_PERFMON",
						"run as root or with those capabilities, outside any user namespace" };
	if ((denied || code == -ENOSYS) && standing.filtered)
		return (struct probe_obstacle){
			"bpf(2) is refused, and a seccomp filter is in force",
			"allow bpf in the container's seccomp profile, or in SystemCallFilter= of the systemd unit"
		};
	if (denied && standing.locked_down)
		return (struct probe_obstacle){ "bpf(2) is refused, and the kernel is locked down",
						"boot without lockdown=confidentiality" };
	if (denied)
		return (struct probe_obstacle){ "a security module refuses bpf(2)",
						"allow it in the SELinux or AppArmor policy; see the audit log" };
	if (code == -ENOSYS || code == -EOPNOTSUPP)
		return (struct probe_obstacle){
			"the kernel was built without BPF or uprobes",
			"use one with CONFIG_BPF_SYSCALL, CONFIG_BPF_EVENTS and CONFIG_UPROBE_EVENTS"
		};
	return (struct probe_obstacle){ "a BPF program cannot be loaded",
					"check the limits on memory and descriptors" };
}

static int try_link(void)
{
	CLEANUP(recorder_close) struct recorder recorder;
	const uint64_t offset = 0;
	const int r = recorder_open(&recorder, &(struct probe_places){ 0 }, 0, NULL);

	if (r < 0)
		return r;

	/* Only a kernel that has these links gets as far as objecting to a directory. */
	CLEANUP(closep) int link = bpf_uprobe_link(recorder.entry_program, "/", &offset, NULL, 1);
	return link == -EBADF ? 0 : MIN(link, 0);
}

/* Before Linux 5.11, BPF's memory counts as locked, even for root. */
static bool allow_locked_memory(void)
{
	return setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }) == 0;
}

/* Sets the obstacle unless it is BPF that fails. */
static int try_tracefs(struct probe_obstacle *ret)
{
	static struct uprobe_layout layout;
	CLEANUP(closep) int btf_fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	CLEANUP(bytes_clear) struct bytes btf = { 0 };

	if (btf_fd < 0 || read_to_end(btf_fd, MAX_BTF_BYTES, &btf) < 0 ||
	    !uprobe_layout_find(btf.items, btf.count, &layout)) {
		*ret = (struct probe_obstacle){
			"the kernel has neither uprobe_multi links nor BTF for its uprobes",
			"use Linux 6.6, or 5.10 built with CONFIG_DEBUG_INFO_BTF and CONFIG_UPROBE_EVENTS"
		};
		return -EOPNOTSUPP;
	}
	allow_locked_memory();

	CLEANUP(recorder_close) struct recorder recorder;
	int r = recorder_open(&recorder, &(struct probe_places){ 0 }, 0, &layout);
	if (r < 0)
		return r;
	r = trace_group_open();
	if (r < 0)
		*ret = (struct probe_obstacle){
			"before Linux 6.6 they need to write /sys/kernel/tracing/uprobe_events",
			"mount tracefs there for writing, and run as root or with CAP_DAC_OVERRIDE"
		};
	else
		chosen_layout = &layout;
	return r;
}

const struct uprobe_layout *probe_access_layout(void)
{
	return chosen_layout;
}

int probe_access_try(struct probe_obstacle *ret)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	const char *forced = getenv("PROFD_PROBES");

	LOCK_SCOPE(&lock);
	if (chosen_layout)
		return 0;

	int r = forced && starts_with(forced, "tracefs") ? -EINVAL : try_link();
	if (r == -EPERM && allow_locked_memory())
		r = try_link();
	*ret = (struct probe_obstacle){ 0 };
	if (r == -EINVAL || r == -E2BIG)
		r = try_tracefs(ret);
	if (r == 0 || ret->cause)
		return r;

	CLEANUP(freep) char *lockdown = read_text("/sys/kernel/security/lockdown");
	const struct probe_standing standing = {
		.capable = is_capable(CAP_SYS_ADMIN) || (is_capable(CAP_BPF) && is_capable(CAP_PERFMON)),
		.filtered = prctl(PR_GET_SECCOMP) > 0,
		.locked_down = lockdown && strstr(lockdown, "[confidentiality]"),
	};
	*ret = probe_access_explain(r, standing);
	return r;
}

int probes_check(struct error *err)
{
	struct probe_obstacle obstacle = { 0 };
	const int r = probe_access_try(&obstacle);

	return r < 0 ? error_set(err, r, "cannot set probes: %s (%m); %s", obstacle.cause, obstacle.remedy) : 0;
}

static bool uses_tracefs(void)
{
	return probe_access_try(&(struct probe_obstacle){ 0 }) == 0 && chosen_layout;
}

int probes_claim(const char *database, bool is_locked, struct error *err)
{
	trace_group_name(database);
	return uses_tracefs() ? trace_group_sweep(is_locked, err) : 0;
}

void probes_drop_privilege(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (geteuid() == 0 || !is_capable(CAP_DAC_OVERRIDE) || syscall(SYS_capget, &header, sets) < 0)
		return;
	uses_tracefs();
	sets->effective &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
	sets->permitted &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
	sets->inheritable &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
	syscall(SYS_capset, &header, sets);
}

bool probes_fit(size_t probes)
{
	const char *lower = strchr(getenv("PROFD_PROBES") ?: "", ':');
	const size_t most = lower ? strtoul(lower + 1, NULL, 10) : 0;
	struct error unused;

	return probes <= MIN(most ?: MAX_EVENT_PROBES, MAX_EVENT_PROBES) || probes_check(&unused) < 0 || !chosen_layout;
}

struct probe_prices probes_prices(void)
{
	return (struct probe_prices){ .placement_ns = 5000, .most_probes = chosen_layout ? 8192 : SIZE_MAX };
}

int64_t probes_arming_ns(size_t probes)
{
	/* The kernel compares each definition with all those before it. */
	return (int64_t)(probes * 6000 + (chosen_layout ? probes * probes * 10 : 0));
}
