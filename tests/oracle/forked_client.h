/* A child that answers the worker's requests for files as profctl does. */
#pragma once

#include <sys/socket.h>

#include "client/file_server.h"

/* The worker's end, whose descriptor is -1 if that fails. The child ends when it is closed. `symfs` may be NULL. */
static inline struct wire fork_client(const char *symfs)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return (struct wire){ .fd = -1 };
	if (fork() == 0) {
		struct file_server server = { .symfs = symfs };
		struct wire wire = { .fd = ends[1] };
		struct error err;

		close(ends[0]);
		while (wire_fill(&wire) == 0 && !wire.ended && file_server_answer(&server, &wire, &err) >= 0)
			continue;
		_exit(0);
	}
	close(ends[1]);
	return (struct wire){ .fd = ends[0] };
}
