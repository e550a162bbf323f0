#include "collector/probes/guard/overlay.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "collector/live/procfs.h"
#include "collector/probes/proof/loads.h"
#include "common/base/io.h"

/* The fields of a line of mountinfo, counted from 0. */
enum {
	FIELD_ROOT = 3,
	FIELD_MOUNT_POINT = 4,
};

bool is_on_overlay(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* In place. mountinfo writes spaces, commas and the like as three octal digits after a backslash. */
static char *unescape(char *text)
{
	char *out = text;

	for (const char *in = text; *in; out++) {
		const bool escaped = *in == '\\' && strspn(in + 1, "01234567") >= 3;

		*out = escaped ? (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0')) : *in;
		in += escaped ? 4 : 1;
	}
	*out = '\0';
	return text;
}

static char *find_mount_in(int32_t pid, uint64_t mount_id)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/mountinfo", pid), *line = NULL;
	CLEANUP(fclosep) FILE *mounts = fopen(path, "re");

	for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;)
		if (strtoull(line, NULL, 10) == mount_id)
			return TAKE(line);
	return NULL;
}

/* The mount may be in any process's namespace. */
static char *find_mount(uint64_t mount_id)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	char *line = find_mount_in(getpid(), mount_id);

	if (!line)
		procfs_list_processes(&pids);
	for (size_t i = pids.count; i-- && !line;)
		line = find_mount_in(pids.items[i], mount_id);
	return line;
}

static int open_in_layers(char *layers, const char *within, const struct stat *wanted)
{
	for (char *layer; (layer = strsep(&layers, ":"));) {
		CLEANUP(freep) char *path = xasprintf("%s/%s", unescape(layer), within);
		CLEANUP(closep) int fd = *layer == '/' ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
		struct stat status;

		/* A layer that has only the file's new mode or owner has no blocks. */
		if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
		    status.st_size == wanted->st_size && status.st_blocks == wanted->st_blocks && !is_on_overlay(fd))
			return TAKE_FD(fd);
	}
	return -ENOENT;
}

int overlay_open_real(int fd)
{
	CLEANUP(freep) char *path = mapped_file_path(fd);
	struct statx mount = { 0 };
	struct stat wanted;
	char *fields[FIELD_MOUNT_POINT + 1];

	if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &mount) < 0 || fstat(fd, &wanted) < 0)
		return -errno;

	CLEANUP(freep) char *line = find_mount(mount.stx_mnt_id);
	char *rest = line;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&rest, " ");
	if (!rest || !starts_with(path, unescape(fields[FIELD_MOUNT_POINT])))
		return -ENOENT;

	CLEANUP(freep)
	char *within = xasprintf("%s/%s", unescape(fields[FIELD_ROOT]), path + strlen(fields[FIELD_MOUNT_POINT]));
	/* The upper layer hides the lower ones, and each of those the ones after it. */
	for (const char *const *key = (const char *const[]){ ",upperdir=", ",lowerdir=", ",lowerdir+=", NULL }; *key;
	     key++) {
		for (const char *at = rest; (at = strstr(at, *key));) {
			at += strlen(*key);

			CLEANUP(freep) char *layers = xstrndup(at, strcspn(at, ",\n"));
			const int real = open_in_layers(layers, within, &wanted);
			if (real >= 0)
				return real;
		}
	}
	return -ENOENT;
}
