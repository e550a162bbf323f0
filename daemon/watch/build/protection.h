/*
 * Keeps those who read or write one watched file from meeting its probes. Where the host has no gate for it and the
 * user accepts that, nobody is held, and only a write is noticed, after the fact. One thread at a time.
 */
#pragma once

#include "daemon/watch/lookout.h"

struct protection {
	struct file_guard guard;
	struct gate *gate; /* NULL without one */
	int real_fd;	   /* what the gate has marked */
	int inotify_fd;	   /* without a gate: readable after a write */
};

#define PROTECTION_NONE                                                                                                \
	((struct protection){ .guard.lock = PTHREAD_MUTEX_INITIALIZER, .real_fd = -1, .inotify_fd = -1 })

/* `guard.subject` and `guard.is_library` are set. End it even on failure. */
int protection_begin(struct protection *protection, struct lookout *lookout, int fd, bool may_lack_gate,
		     struct error *err);
/* Lets go of all who wait. Lift the probes first. */
void protection_end(struct protection *protection);
/* Whether a descriptor of the file on overlayfs leads to another real file than the one that is guarded. */
bool protection_guards_another(const struct protection *protection, int fd);
/* Call it after a change of the guard that may let someone go. */
void protection_wake_gate(const struct protection *protection);
