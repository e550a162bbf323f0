/*
 * Holds opens: the start of a newly deployed file until it has its probes, and a reader of a probed file until it has
 * none. A thread of its own answers fanotify, and waits for nothing else. Every hold has a bound: if that thread does
 * not come by, this process is continued or killed, and the kernel then lets all go. Any thread may call these.
 *
 * To hear of an open on overlayfs, that thread opens the real file too. So a gate that guards directories on overlayfs
 * must guard nothing else, or it could wait for itself.
 */
#pragma once

#include <sys/stat.h>

#include "collector/probes/guard/file_guard.h"

struct gate;

struct gate_setup {
	int64_t hold_ns; /* the longest, for a start */
	int arm_fd;	 /* an eventfd, written when a start is held for a deploy, or a reader has closed a file */
	int lift_fd;	 /* one that is written when a reader is held */
	/* A start of that inode was let go before it was released. On the gate's thread, so it must not wait. */
	void (*missed)(void *context, uint64_t inode);
	void *context;
};

/* -EPERM without CAP_SYS_ADMIN. */
int gate_new(const struct gate_setup *setup, struct gate **ret, struct error *err);
void gate_free(struct gate *gate);

/* Asks the guard about each open of the file, which is on no overlayfs. Both must last until they are removed. */
int gate_add_file(struct gate *gate, int fd, struct file_guard *guard);
void gate_remove_file(struct gate *gate, int fd, struct file_guard *guard);
/* Wakes the gate to look at the held opens again, after a guard has changed. */
void gate_wake(struct gate *gate);

/* From now on the gate hears of each exec in the directory; for libraries, of each open. 0 or -errno. */
int gate_add_directory(struct gate *gate, int fd, bool libraries);

DEFINE_VEC(file_states, struct stat)

/* Which of those files are held. */
struct gate_rules {
	struct strings names;	  /* those with one of these names, but for a version at the end */
	struct file_states ready; /* unless they are one of these, unchanged */
};

void gate_rules_clear(struct gate_rules *rules);

/* Stands for the starts that are held by now. Appends the files of those that have come since the last call. */
uint64_t gate_ticket(struct gate *gate, struct file_states *started);
/* Copies the rules, and lets go of the starts of that ticket and of those that are ready. */
void gate_release(struct gate *gate, const struct gate_rules *rules, uint64_t ticket);
