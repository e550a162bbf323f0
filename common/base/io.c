#include "common/base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

void fd_list_close(struct fd_list *fds)
{
	vec_each(fd, fds)
		closep(fd);
	vec_clear(fds);
}

int write_all(int fd, const void *data, size_t size)
{
	for (const uint8_t *at = data; size;) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, at, size));

		if (done < 0)
			return -errno;
		at += done;
		size -= (size_t)done;
	}
	return 0;
}

int pread_all(int fd, void *data, size_t size, uint64_t offset)
{
	for (uint8_t *at = data; size;) {
		ssize_t done = TEMP_FAILURE_RETRY(pread(fd, at, size, (off_t)offset));

		if (done <= 0)
			return done ? -errno : -ENODATA;
		at += done;
		offset += (size_t)done;
		size -= (size_t)done;
	}
	return 0;
}

int read_to_end(int fd, size_t limit, struct bytes *out)
{
	for (;;) {
		vec_reserve(out, 2048);

		ssize_t done = TEMP_FAILURE_RETRY(read(fd, out->items + out->count, out->capacity - out->count));
		if (done < 0)
			return -errno;
		if (!done)
			break;
		out->count += (size_t)done;
		if (out->count > limit)
			return -EFBIG;
	}
	out->items[out->count] = 0;
	return 0;
}

int pread_file(int fd, size_t limit, struct bytes *out)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if ((uint64_t)status.st_size > limit)
		return -EFBIG;
	out->count = 0;
	vec_reserve(out, (size_t)status.st_size);
	out->count = (size_t)status.st_size;
	return pread_all(fd, out->items, out->count, 0);
}

int memory_file(const void *data, size_t size)
{
	CLEANUP(closep) int fd = memfd_create("profd", MFD_CLOEXEC);
	int r = fd < 0 ? -errno : write_all(fd, data, size);

	if (r == 0 && lseek(fd, 0, SEEK_SET) < 0)
		r = -errno;
	return r < 0 ? r : TAKE_FD(fd);
}

char *read_text(const char *path_format, ...)
{
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);

	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r = fd < 0 ? -errno : read_to_end(fd, MIB, &text);
	if (r < 0) {
		errno = -r;
		return NULL;
	}
	if (text.count && text.items[text.count - 1] == '\n')
		text.items[text.count - 1] = 0;
	return (char *)TAKE(text.items);
}

int scratch_file(const char *directory)
{
	CLEANUP(freep) char *path = xasprintf("%s/.profd-XXXXXX", directory ?: getenv("TMPDIR") ?: "/tmp");
	CLEANUP(closep) int fd = mkostemp(path, O_CLOEXEC);

	return fd < 0 || unlink(path) < 0 ? -errno : TAKE_FD(fd);
}

int copy_to_end(int from, int to)
{
	CLEANUP(freep) char *buffer = xcalloc(1, MIB);

	for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(from, buffer, MIB)));) {
		int r = size < 0 ? -errno : write_all(to, buffer, (size_t)size);

		if (r < 0)
			return r;
	}
	return 0;
}

struct fd_link fd_link(int fd)
{
	struct fd_link link;

	snprintf(link.path, sizeof(link.path), "/proc/self/fd/%d", fd);
	return link;
}

int open_regular(const char *path)
{
	CLEANUP(closep) int place = open(path, O_PATH | O_CLOEXEC);
	struct stat status;

	if (place < 0 || fstat(place, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -EMEDIUMTYPE;

	/* Without O_NONBLOCK, the holder of a lease could keep us waiting. */
	int fd = open(fd_link(place).path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

/* Naming the database or the profiled binary as the output is an easy slip, and would cost it. */
static bool is_database_or_binary(const char *path)
{
	CLEANUP(closep) int fd = open_regular(path);
	char head[16];

	return fd >= 0 && pread_all(fd, head, sizeof(head), 0) == 0 &&
	       (memcmp(head, "SQLite format 3", sizeof(head)) == 0 || memcmp(head, "\177ELF", 4) == 0);
}

int output_open(struct output *output, const char *path, struct error *err)
{
	struct stat status;

	if (!path || streq(path, "-")) {
		*output = (struct output){ .file = stdout, .path = xstrdup("standard output") };
		return 0;
	}
	if (is_database_or_binary(path))
		return error_set(err, -EEXIST,
				 "%s is a database or a program; choose another --output, or remove it first", path);
	*output = (struct output){ .path = xstrdup(path) };
	if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
		output->temporary = xasprintf("%s.%d.tmp", path, getpid());
	output->file = output->temporary ? fopen(output->temporary, "wxe") : fopen(path, "we");
	if (!output->file) {
		int r = error_set(err, -errno, "cannot write %s: %m", path);

		free(TAKE(output->temporary));
		return r;
	}
	return 0;
}

int output_commit(struct output *output, struct error *err)
{
	FILE *file = TAKE(output->file);
	bool failed = ferror(file);

	failed |= (file == stdout ? fflush(file) : fclose(file)) != 0;
	if (failed || (output->temporary && rename(output->temporary, output->path) < 0))
		return error_set(err, -errno, "cannot write %s: %m", output->path);
	free(TAKE(output->temporary));
	return 0;
}

void output_clear(struct output *output)
{
	if (output->file && output->file != stdout)
		fclose(output->file);
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	free(output->path);
	*output = (struct output){ 0 };
}
