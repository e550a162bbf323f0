#include "client/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/io.h"

/* Part of a database may be in its write-ahead log, which the worker cannot see. */
static bool has_pending_log(int fd)
{
	static const char *const suffixes[] = { "-wal", "-journal" };
	CLEANUP(freep) char *path = realpath(fd_link(fd).path, NULL);

	for (size_t i = 0; path && i < ARRAY_SIZE(suffixes); i++) {
		CLEANUP(freep) char *log = xasprintf("%s%s", path, suffixes[i]);
		struct stat status;

		if (stat(log, &status) == 0 && status.st_size)
			return true;
	}
	return false;
}

int input_file_open(const char *name, const json_t *want, json_t *reply, struct error *err)
{
	CLEANUP(closep) int fd = streq(name, "-") ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, -errno, "cannot open %s: %m", name);
	if (S_ISDIR(status.st_mode) && json_get_bool(want, "no_directory"))
		return error_set(err, -EISDIR, "%s is a directory; name the files in it", name);
	if (S_ISDIR(status.st_mode)) {
		const json_t *part = json_object_get(want, "part");
		CLEANUP(freep)
		char *path = part ? xasprintf("%s/data.%d", name, (int)json_integer_value(part))
				  : xasprintf("%s/data", name);
		int r = open_regular(path);

		json_put(reply, "directory", json_true());
		return r >= 0 ? r
			      : error_set(err, r, "cannot open %s: %m; a directory must be one that perf recorded",
					  path);
	}
	json_put(reply, "piped", json_boolean(!S_ISREG(status.st_mode)));
	if (S_ISREG(status.st_mode)) {
		json_put(reply, "pending_log", json_boolean(has_pending_log(fd)));
		return TAKE_FD(fd);
	}
	if (isatty(fd) || S_ISBLK(status.st_mode) || (S_ISCHR(status.st_mode) && !streq(name, "-")))
		return error_set(err, -EINVAL, "%s is a device; give a file, or pipe one in", name);

	/* The readers seek, so a pipe is copied to a file without a name. */
	CLEANUP(closep) int copy = scratch_file(NULL);
	int r = copy < 0 ? copy : copy_to_end(fd, copy);
	return r >= 0 ? TAKE_FD(copy)
		      : error_set(err, r, "cannot copy %s to a temporary file: %m; TMPDIR chooses where", name);
}
