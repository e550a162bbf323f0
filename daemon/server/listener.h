/* The daemon's Unix socket in the file system. */
#pragma once

#include "common/base/error.h"

struct listener {
	int fd;
	char *path;
};

/* Takes systemd's socket if there is one. Otherwise it replaces a socket that a dead daemon left, and nothing else. */
int listener_open(struct listener *listener, const char *path, struct error *err);
/* Removes the socket. */
void listener_clear(struct listener *listener);

/* Makes the directory that `path` is in, if only that one is missing. */
int make_parent_directory(const char *path, mode_t mode);
