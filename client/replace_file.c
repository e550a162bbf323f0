#include "client/replace_file.h"

#include <fcntl.h>

#include "common/base/io.h"

int replace_file(int from, const char *path, struct error *err)
{
	CLEANUP(freep) char *temporary = xasprintf("%s.XXXXXX", path);
	CLEANUP(closep) int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "cannot write %s: %m", path);

	int r = copy_to_end(from, fd);
	if (r == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
		r = -errno;
	if (r == 0)
		return 0;
	unlink(temporary);
	return error_set(err, r, "cannot write %s: %m", path);
}
