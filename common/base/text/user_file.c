#include "common/base/text/user_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/text/quantity.h"

static int refuse(int r, const char *path, size_t limit, struct error *err)
{
	if (r == -EFBIG)
		return error_set(err, r, "%s is larger than the limit of %s; check that it is the right file", path,
				 format_size(limit).text);
	return error_set(err, r, "cannot read %s: %m", path);
}

int user_file_open(const char *path, size_t limit, struct error *err)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	CLEANUP(bytes_clear) struct bytes content = { 0 };
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, -errno, "cannot open %s: %m", path);
	if (S_ISREG(status.st_mode) && status.st_size)
		return TAKE_FD(fd);

	int r = read_to_end(fd, limit, &content);

	r = r < 0 ? r : memory_file(content.items, content.count);
	return r < 0 ? refuse(r, path, limit, err) : r;
}

int user_file_check(int fd, const char *path, size_t limit, struct error *err)
{
	char piece[16 * KIB];
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, -EUSAGE, "%s must come as a regular file; use profctl", path);
	if ((uint64_t)status.st_size > limit)
		return refuse(-EFBIG, path, limit, err);
	for (ssize_t at = 0, size; (size = pread(fd, piece, sizeof(piece), at)); at += size) {
		if (size < 0)
			return refuse(-errno, path, limit, err);
		if (memchr(piece, '\0', (size_t)size))
			return error_set(err, -EINVAL,
					 "%s holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text",
					 path);
	}
	return 0;
}

int user_file_text(int fd, const char *path, size_t limit, char **ret, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes content = { 0 };

	if (user_file_check(fd, path, limit, err) < 0)
		return err->code;

	int r = read_to_end(fd, limit, &content);
	const char *text = (const char *)content.items;

	if (r < 0)
		return refuse(r, path, limit, err);
	*ret = xstrdup(text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
	return 0;
}

int user_file_read(const char *path, size_t limit, char **ret, struct error *err)
{
	CLEANUP(closep) int fd = user_file_open(path, limit, err);

	return fd < 0 ? fd : user_file_text(fd, path, limit, ret, err);
}
