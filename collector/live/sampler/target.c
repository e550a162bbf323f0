#include "collector/live/sampler/target.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>

#include "common/base/map.h"

DEFINE_CLEANUP(FILE *, endmntent)

static bool is_cgroup(const char *path)
{
	struct statfs status;

	return statfs(path, &status) == 0 &&
	       (status.f_type == CGROUP2_SUPER_MAGIC || status.f_type == CGROUP_SUPER_MAGIC);
}

/* The perf_event controller is in the unified hierarchy unless an older one has claimed it. */
char *perf_cgroup_mount(void)
{
	CLEANUP(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *found = NULL, strings[2 * PATH_MAX];

	for (struct mntent mount; mounts && getmntent_r(mounts, &mount, strings, sizeof(strings));) {
		if ((streq(mount.mnt_type, "cgroup") && hasmntopt(&mount, "perf_event")) ||
		    (streq(mount.mnt_type, "cgroup2") && !found)) {
			free(found);
			found = xstrdup(mount.mnt_dir);
		}
	}
	return found;
}

static bool is_within(const char *inner, const char *outer)
{
	return starts_with(inner, outer) && (!inner[strlen(outer)] || inner[strlen(outer)] == '/');
}

static int add_cgroup(struct target *target, const char *name, struct error *err)
{
	CLEANUP(freep) char *mount = perf_cgroup_mount() ?: xstrdup("/sys/fs/cgroup");
	CLEANUP(freep) char *below_mount = xasprintf("%s/%s", mount, name);
	CLEANUP(freep) char *path = realpath(is_cgroup(name) ? name : below_mount, NULL);
	size_t kept = 0;

	if (!path || !is_cgroup(path))
		return error_set(err, -ENOENT,
				 "there is no cgroup %s; give a directory below %s, or a path from /proc/PID/cgroup",
				 name, mount);
	/* An event covers the cgroups below its own, which would otherwise be sampled twice. */
	vec_each(known, &target->cgroups)
		if (is_within(path, *known))
			return 0;
	vec_each(known, &target->cgroups) {
		if (is_within(*known, path))
			free(*known);
		else
			target->cgroups.items[kept++] = *known;
	}
	target->cgroups.count = kept;
	vec_push(&target->cgroups, TAKE(path));
	return 0;
}

static int add_pid(struct target *target, int32_t id, struct error *err)
{
	int32_t pid = procfs_process_of(id);
	struct procfs_stat stat;

	if (!pid || !procfs_read_stat(pid, &stat))
		return error_set(err, -ESRCH, "there is no process %d; `pgrep NAME` finds a program's PID", id);
	vec_each(known, &target->pids)
		if (*known == pid)
			return 0;
	vec_push(&target->pids, pid);
	vec_push(&target->start_ticks, stat.start_ticks);
	return 0;
}

int target_init(struct target *target, const struct id_list *pids, const struct strings *cgroups, struct error *err)
{
	vec_each(pid, pids)
		if (add_pid(target, *pid, err) < 0)
			return err->code;
	vec_each(name, cgroups)
		if (add_cgroup(target, *name, err) < 0)
			return err->code;
	vec_each(path, &target->cgroups) {
		int fd = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (fd < 0)
			return error_set(err, -errno, "cannot open the cgroup %s: %m", *path);
		vec_push(&target->cgroup_fds, fd);
	}
	return 0;
}

void target_clear(struct target *target)
{
	vec_clear(&target->pids);
	vec_clear(&target->start_ticks);
	strings_clear(&target->cgroups);
	fd_list_close(&target->cgroup_fds);
}

static bool is_named(const struct target *target, int32_t pid)
{
	struct procfs_stat stat;

	for (size_t i = 0; i < target->pids.count; i++)
		if (target->pids.items[i] == pid)
			return procfs_read_stat(pid, &stat) && stat.start_ticks == target->start_ticks.items[i];
	return false;
}

/* Parents come before their children. profd leaves itself out, as when the target is the shell that started it. */
static void list_family(const struct target *target, const struct id_list *known, struct id_list *pids)
{
	CLEANUP(id_list_clear) struct id_list found = { 0 };
	CLEANUP(map_clear) struct map listed = { 0 };

	vec_each(pid, &target->pids)
		if (is_named(target, *pid))
			vec_push(&found, *pid);
	for (size_t i = 0; known && target->pids.count && i < known->count; i++)
		vec_push(&found, known->items[i]);
	for (size_t i = 0; i < found.count; i++) {
		int32_t pid = found.items[i];

		if ((pid == getpid() && !is_named(target, pid)) || map_put(&listed, (uint32_t)pid, &listed))
			continue;
		vec_push(pids, pid);
		procfs_list_children(pid, &found);
	}
}

void target_list_handles(const struct target *target, const struct id_list *known, struct id_list *handles)
{
	CLEANUP(id_list_clear) struct id_list family = { 0 };

	list_family(target, known, &family);
	vec_each(pid, &family)
		procfs_list_threads(*pid, handles);
	vec_each(fd, &target->cgroup_fds)
		vec_push(handles, *fd);
	if (target_is_host(target))
		vec_push(handles, -1);
}

bool target_can_spare(const struct target *target, int32_t handle)
{
	return target->pids.count && !is_named(target, procfs_process_of(handle));
}

int perf_open(const struct perf_event_attr *attr, int32_t pid, int cpu, unsigned long flags)
{
	struct perf_event_attr copy = *attr; /* the kernel may write to it */
	int fd = (int)syscall(SYS_perf_event_open, &copy, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int target_open_event(const struct target *target, const struct perf_event_attr *attr, int32_t handle, int cpu)
{
	return perf_open(attr, handle, cpu, target->cgroups.count ? PERF_FLAG_PID_CGROUP : 0);
}

struct perf_event_attr target_dummy_attr(void)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

void target_list_processes(const struct target *target, struct id_list *pids)
{
	list_family(target, NULL, pids);
	vec_each(path, &target->cgroups)
		procfs_list_cgroup(*path, pids);
	if (target_is_host(target))
		procfs_list_processes(pids);
}

bool target_covers(const struct target *target, int32_t pid)
{
	CLEANUP(id_list_clear) struct id_list members = { 0 };
	struct procfs_stat stat = { .parent_pid = pid };

	vec_each(path, &target->cgroups)
		procfs_list_cgroup(*path, &members);
	vec_each(member, &members)
		if (*member == pid)
			return true;
	while (target->pids.count && !is_named(target, stat.parent_pid))
		if (!procfs_read_stat(stat.parent_pid, &stat))
			return false;
	return !target->cgroups.count;
}

char *target_note_refused(const struct target *target)
{
	CLEANUP(id_list_clear) struct id_list family = { 0 };
	const struct perf_event_attr trial = target_dummy_attr();
	int32_t example = 0;
	size_t count = 0;

	list_family(target, NULL, &family);
	vec_each(pid, &family) {
		CLEANUP(closep) int fd = perf_open(&trial, *pid, -1, 0);

		if (fd == -EACCES)
			example = count++ ? example : *pid;
	}
	if (!count)
		return NULL;
	return xasprintf("descendants that this user may not trace are not sampled (%zu, such as PID %d); run as root "
			 "to sample them",
			 count, example);
}

int target_explain_refusal(const struct target *target, struct error *err)
{
	vec_each(pid, &target->pids) {
		CLEANUP(freep) char *path = xasprintf("/proc/%d", *pid);
		struct stat status;

		if (err->code == -EACCES && geteuid() != 0 && stat(path, &status) == 0 && status.st_uid != geteuid())
			return error_set(err, -EACCES,
					 "process %d belongs to user %u; sample it as that user or as root", *pid,
					 status.st_uid);
	}
	return err->code;
}
