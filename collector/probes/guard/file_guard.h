/*
 * Who may open one probed file right now. A reader waits while there are probes, and a start waits for a moment while
 * there are none because of a reader. The gate's thread asks, and the file's owner tells. Any thread; the lock is never
 * held across a call that can block.
 */
#pragma once

#include <pthread.h>

#include "collector/probes/guard/readers.h"

#define RECENT_STARTS 16

struct file_guard {
	/* Fixed while the gate has it. */
	uint64_t device, inode; /* the real ones */
	const struct load_subject *subject;
	bool is_library;
	int lift_fd, arm_fd; /* eventfds, written when a reader waits, and when one has closed the file */

	pthread_mutex_t lock;
	bool probed, armed;  /* some probes may be in place; all are, and stay */
	bool missed_start;   /* one was let go while a reader had the probes lifted */
	int64_t patience_ns; /* monotonic: until when starts wait for the probes; 0 unless a reader had them lifted */
	VEC(struct reader) readers;
	struct recent_start {
		int32_t tid;
		int64_t time_ns;
	} starts[RECENT_STARTS];
	size_t start_count;
};

void file_guard_clear(struct file_guard *guard);

/* The gate's thread. */
void file_guard_note_reader(struct file_guard *guard, const struct reader *reader);
void file_guard_note_close(struct file_guard *guard, int32_t tid);
bool file_guard_holds_readers(struct file_guard *guard);
/* Until when a start must wait, if nothing changes; or 0. */
int64_t file_guard_holds_starts(struct file_guard *guard);
void file_guard_note_start(struct file_guard *guard, int32_t tid);

/* The owner calls the rest, and wakes the gate after each change. */
/* Whether a reader waits, and the latest starts have had their moment to run with the probes. */
bool file_guard_wants_lifting(struct file_guard *guard);
/* Adds a reader that a scan has found. */
void file_guard_add_reader(struct file_guard *guard, int32_t pid, unsigned open_files);
/* Forgets the readers that are done. Returns the PID of one that is not, or -1. It reads /proc. */
int32_t file_guard_find_reader(struct file_guard *guard);
/* False if a reader has come since. Otherwise readers wait from now on. */
bool file_guard_begin_arming(struct file_guard *guard, int64_t patience_ns);
/* Returns whether a start was missed since the probes were lifted. */
bool file_guard_note_armed(struct file_guard *guard);
/* Starts wait for that long from now on; or with 0, no longer. */
void file_guard_hold_starts(struct file_guard *guard, int64_t wait_ns);
void file_guard_note_lifted(struct file_guard *guard);
