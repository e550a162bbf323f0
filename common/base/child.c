#include "common/base/child.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

int child_open_program(const char *name, const char *relative_directory, struct error *err)
{
	CLEANUP(freep) char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		return error_set(err, -errno, "cannot find %s without /proc/self/exe: %m; is /proc mounted?", name);

	const char *directory = dirname(self), *places[] = { ".", relative_directory };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		CLEANUP(freep)
		char *path = xasprintf("%s/%s/%s", places[i][0] == '/' ? "" : directory, places[i], name);
		CLEANUP(closep) int fd = open(path, O_PATH | O_CLOEXEC);

		/* Above the descriptors that starting a child overwrites. */
		int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, CHILD_CHANNEL_FD + 1);
		if (moved >= 0)
			return moved;
	}
	return error_set(err, -errno, "cannot find %s in %s/%s: %m; install profd whole", name, directory,
			 relative_directory);
}

int child_start(int program_fd, char *const *argv, pid_t *ret_pid, int *ret_channel, struct error *err)
{
	CLEANUP(freep) char *path = xasprintf("/proc/self/fd/%d", program_fd);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t no_signals;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, -errno, "cannot start %s: %m", argv[0]);

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pair[1], CHILD_CHANNEL_FD);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
	sigemptyset(&no_signals);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &no_signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

	int r = -posix_spawn(ret_pid, path, &actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	close(pair[1]);
	if (r < 0) {
		close(pair[0]);
		return error_set(err, r, "cannot start %s: %m", argv[0]);
	}
	*ret_channel = pair[0];
	return 0;
}

int child_wait(pid_t pid)
{
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return status;
}
