#include "collector/probes/tracefs/group.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/mount.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "collector/live/procfs.h"
#include "common/base/io.h"
#include "common/base/map.h"

/* A killed process closes its events one by one. */
#define ENDING_MS 60000

/*
 * Its number, and the PID namespace, the PID and the start time of its process. The kernel compares the name with every
 * other for each probe, so what differs comes first.
 */
#define EVENT_NAME "p%" PRIx64 "_%" PRIx64 "_%" PRIx32 "_%" PRIx64

struct owner {
	uint64_t namespace;
	uint32_t pid;
	uint64_t start_ticks;
};

static int root_fd = -1, definitions_fd = -1;
static char group[32];
static struct owner self;
static _Atomic uint64_t defined;

static int open_root(void)
{
	const int fd = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);

	if (fd >= 0 && (fstatat(fd, "events", &(struct stat){ 0 }, 0) == 0 || errno != ENOENT))
		return fd;
	if (fd >= 0)
		close(fd);

	CLEANUP(closep) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	const int mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	return mount < 0 ? -errno : mount;
}

int trace_group_open(void)
{
	CLEANUP(closep) int root = open_root();

	if (root < 0)
		return root;
	/* O_TRUNC would delete everybody's definitions. */
	definitions_fd = openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (definitions_fd < 0)
		return -errno;
	root_fd = TAKE_FD(root);
	return 0;
}

int trace_group_root_fd(void)
{
	return root_fd;
}

int trace_group_definitions_fd(void)
{
	return definitions_fd;
}

/* The number that one of an event's files begins with. */
static int read_attribute(const char *event, const char *attribute)
{
	CLEANUP(freep) char *path = xasprintf("events/%s/%s/%s", group, event, attribute);
	CLEANUP(closep) int fd = openat(root_fd, path, O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	return fd < 0 || read(fd, text, sizeof(text) - 1) < 0 ? -errno : (int)strtol(text, NULL, 10);
}

static int delete_event(const char *event)
{
	CLEANUP(freep) char *line = xasprintf("-:%s/%s\n", group, event);

	/* Somebody is tracing it. */
	if (read_attribute(event, "enable") > 0)
		return -EBUSY;

	const int r = write_all(definitions_fd, line, strlen(line));
	return r == -ENOENT ? 0 : r;
}

static bool wait_for_end(struct owner owner)
{
	CLEANUP(closep) int fd = (int)syscall(SYS_pidfd_open, owner.pid, 0);
	struct procfs_stat stat;

	/* The PID is free, or a thread's. */
	if (fd < 0)
		return errno == ESRCH || errno == EINVAL || errno == ENOENT;
	if (procfs_read_stat((int32_t)owner.pid, &stat) && stat.start_ticks != owner.start_ticks)
		return true;
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, ENDING_MS)) > 0;
}

/* Returns how many events it deleted. */
static int sweep(bool is_locked, struct error *err)
{
	CLEANUP(freep) char *path = xasprintf("/proc/thread-self/fd/%d/events/%s", root_fd, group);
	CLEANUP(closedirp) DIR *events = opendir(path);
	int deleted = 0;

	for (const struct dirent *entry; events && (entry = readdir(events));) {
		struct owner owner;
		uint64_t number;

		/* NOLINTNEXTLINE(cert-err34-c): we wrote these numbers. */
		if (sscanf(entry->d_name, EVENT_NAME, &number, &owner.namespace, &owner.pid, &owner.start_ticks) != 4)
			continue;
		if (owner.namespace == self.namespace ? !wait_for_end(owner) : !is_locked)
			return error_set(
				err, -EBUSY,
				"the probes in the tracefs group %s may be in use by process %u; stop that profd",
				group, owner.pid);

		const int r = delete_event(entry->d_name);
		if (r < 0)
			return error_set(err, r, "cannot delete the trace event %s/%s: %m; stop tracing it", group,
					 entry->d_name);
		deleted++;
	}
	return deleted;
}

void trace_group_name(const char *database)
{
	CLEANUP(freep) char *path = realpath(database, NULL) ?: xstrdup(database);
	const uint64_t name = hash_bytes(basename(path), strlen(basename(path)));
	struct stat folder = { 0 }, namespace = { 0 };
	struct procfs_stat process = { 0 };

	/* Containers have different files at one path, and a damaged database is replaced. So the folder counts. */
	stat(dirname(path), &folder);
	snprintf(group, sizeof(group), "profd_%016" PRIx64,
		 hash_bytes((uint64_t[]){ folder.st_dev, folder.st_ino, name }, 3 * sizeof(uint64_t)));
	stat("/proc/self/ns/pid", &namespace);
	procfs_read_stat(getpid(), &process);
	self = (struct owner){ namespace.st_ino, (uint32_t)getpid(), process.start_ticks };
}

int trace_group_sweep(bool is_locked, struct error *err)
{
	int r;

	/* A listing may skip entries while others are deleted. */
	do
		r = sweep(is_locked, err);
	while (r > 0);
	return r;
}

static char *name_event(uint64_t number)
{
	return xasprintf(EVENT_NAME, number, self.namespace, self.pid, self.start_ticks);
}

int trace_group_define(const char *path, const uint64_t *offsets, size_t count, uint64_t *ret_number)
{
	const uint64_t number = defined++;
	CLEANUP(freep) char *event = name_event(number);
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++) {
		CLEANUP(freep) char *line = xasprintf("p:%s/%s %s:0x%" PRIx64 "\n", group, event, path, offsets[i]);

		r = write_all(definitions_fd, line, strlen(line));
	}
	if (r == 0)
		r = read_attribute(event, "id");
	if (r < 0)
		delete_event(event);
	*ret_number = number;
	return r;
}

void trace_group_delete(uint64_t number)
{
	CLEANUP(freep) char *event = name_event(number);

	/* If this fails, the next start tries again and says why. */
	delete_event(event);
}
