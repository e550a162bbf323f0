#include "collector/probes/probe_access.h"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "collector/live/pmu/perf_access.h"
#include "collector/probes/bpf/recorder.h"
#include "collector/probes/probe_set.h"
#include "common/base/io.h"

struct probe_obstacle probe_access_explain(int code, struct probe_standing standing)
{
	const bool denied = code == -EPERM || code == -EACCES;

	if (code == -EINVAL || code == -E2BIG)
		return (struct probe_obstacle){
			"the kernel lacks uprobe_multi links",
			"use Linux 6.6 or later, built with CONFIG_BPF_EVENTS, "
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
	const int r = recorder_open(&recorder, &(struct probe_places){ 0 }, 0);

	if (r < 0)
		return r;

	/* Only a kernel that has these links gets as far as objecting to a directory. */
	CLEANUP(closep) int link = bpf_uprobe_link(recorder.entry_program, "/", &offset, NULL, 1);
	return link == -EBADF ? 0 : MIN(link, 0);
}

int probe_access_try(struct probe_obstacle *ret)
{
	const int r = try_link();

	if (r == 0)
		return 0;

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
