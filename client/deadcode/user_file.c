#include "client/deadcode/user_file.h"

#include <fcntl.h>

#include "common/base/text/quantity.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int user_file_read(const char *path, size_t limit, char **ret, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes content = { 0 };
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return error_set(err, -errno, "cannot open %s: %m", path);

	int r = read_to_end(fd, limit, &content);

	if (r == -EFBIG)
		return error_set(err, r, "%s is larger than the limit of %s; check that it is the right file", path,
				 format_size(limit).text);
	if (r < 0)
		return error_set(err, r, "cannot read %s: %m", path);

	char *text = (char *)TAKE(content.items);

	if (strlen(text) != content.count) {
		free(text);
		return error_set(err, -EINVAL,
				 "%s holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text", path);
	}
	if (starts_with(text, BYTE_ORDER_MARK))
		memmove(text, text + strlen(BYTE_ORDER_MARK), content.count - strlen(BYTE_ORDER_MARK) + 1);
	*ret = text;
	return 0;
}
