#include "daemon/supervisor.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/text/quantity.h"

#define FIRST_PASSED_FD 3

static struct {
	struct sockaddr_un address;
	socklen_t address_size; /* 0 without a supervisor */
	int socket_fd;
	int64_t watchdog_ns;
} supervisor = { .socket_fd = -1 };

static uint64_t take_number(const char *variable, uint64_t fallback)
{
	const char *text = getenv(variable);
	uint64_t number = fallback;

	if (text && parse_number(text, 0, INT64_MAX / 1000, &number, NULL) < 0)
		number = 0;
	unsetenv(variable);
	return number;
}

void supervisor_init(void)
{
	const char *path = getenv("NOTIFY_SOCKET");
	const uint64_t pid = (uint64_t)getpid(), sockets = take_number("LISTEN_FDS", 0);
	const uint64_t watchdog_us = take_number("WATCHDOG_USEC", 0);

	if (path && (*path == '/' || *path == '@') && strlen(path) < sizeof(supervisor.address.sun_path)) {
		supervisor.address.sun_family = AF_UNIX;
		memcpy(supervisor.address.sun_path, path, strlen(path));
		supervisor.address.sun_path[0] = *path == '@' ? '\0' : '/';
		supervisor.address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
	}
	unsetenv("NOTIFY_SOCKET");
	if (take_number("WATCHDOG_PID", pid) == pid)
		supervisor.watchdog_ns = (int64_t)watchdog_us * 1000;
	if (take_number("LISTEN_PID", 0) == pid && sockets && fcntl(FIRST_PASSED_FD, F_SETFD, FD_CLOEXEC) == 0 &&
	    fcntl(FIRST_PASSED_FD, F_SETFL, O_NONBLOCK) == 0)
		supervisor.socket_fd = FIRST_PASSED_FD;
}

int supervisor_take_socket(void)
{
	return TAKE_FD(supervisor.socket_fd);
}

int64_t supervisor_ping_interval_ns(void)
{
	return supervisor.watchdog_ns / 3;
}

void supervisor_notify(const char *format, ...)
{
	CLEANUP(closep) int fd = supervisor.address_size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
	char message[1024];
	va_list arguments;

	if (fd < 0)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	sendto(fd, message, strlen(message), MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&supervisor.address,
	       supervisor.address_size);
}
