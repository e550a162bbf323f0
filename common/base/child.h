/* Starts our own programs as children, with a socket to talk over. */
#pragma once

#include "common/base/error.h"

/* Where the child finds its end of the socket. */
#define CHILD_CHANNEL_FD 3

/*
 * Finds a program of ours beside the running one, or in `relative_directory` from there, and returns a descriptor
 * for it. Starting it from that descriptor keeps the two in step through an upgrade.
 */
int child_open_program(const char *name, const char *relative_directory, struct error *err);

/* The child has a process group of its own, so that Ctrl-C reaches only us, and keeps only our stderr. */
int child_start(int program_fd, char *const *argv, pid_t *ret_pid, int *ret_channel, struct error *err);
/* The status as waitpid() gives it. */
int child_wait(pid_t pid);
