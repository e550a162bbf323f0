#include "daemon/server/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/wire/wire.h"
#include "daemon/supervisor.h"

int make_parent_directory(const char *path, mode_t mode)
{
	CLEANUP(freep) char *copy = xstrdup(path);

	return mkdir(dirname(copy), mode);
}

static int remove_stale(const char *path, struct error *err)
{
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(err, -EEXIST, "%s exists and is not a socket; give --socket another path", path);

	CLEANUP(closep) int fd = wire_connect(path, NULL);
	if (fd >= 0)
		return error_set(err, -EADDRINUSE,
				 "another daemon is listening on %s; stop it, or give another --socket", path);
	if (fd == -ECONNREFUSED)
		unlink(path);
	return 0;
}

int listener_open(struct listener *listener, const char *path, struct error *err)
{
	struct sockaddr_un address;

	/* That one is systemd's to remove. */
	*listener = (struct listener){ supervisor_take_socket() };
	if (listener->fd >= 0)
		return 0;
	if (wire_address(path, &address, err) < 0 || remove_stale(path, err) < 0)
		return err->code;
	make_parent_directory(path, 0755);

	/* Anyone may connect, whatever the umask: peers are admitted by their credentials. */
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(AT_FDCWD, path, 0666, AT_SYMLINK_NOFOLLOW) < 0 || listen(fd, SOMAXCONN) < 0)
		return error_set(err, -errno, "cannot listen on %s: %m; name a path you can write with --socket", path);
	*listener = (struct listener){ TAKE_FD(fd), xstrdup(path) };
	return 0;
}

void listener_clear(struct listener *listener)
{
	if (listener->path)
		unlink(listener->path);
	free(TAKE(listener->path));
	closep(&listener->fd);
}
