/*
 * The thread that looks after the builds under watch: it hears of processes, readers and crashes, and checks the
 * budgets. It never reads a binary, sets a probe or touches the database, so that it is always prompt. The longer
 * nothing happens, the less often it wakes.
 */
#pragma once

#include "daemon/watch/build/watched_build.h"

struct monitor_setup {
	const struct watch_config *config;
	struct collector *collector;
	bool lasts; /* watches outlast this process, as those of a daemon do */
};

struct monitor {
	struct monitor_setup setup;
	struct file_context context;
	int wake_fd;
	int follow_fd; /* an eventfd, written when a watched path may have changed */
	int cancel[2]; /* a socket pair, hung up at the stop to end a worker that is reading a file */
	pthread_t thread;
	bool running;

	pthread_mutex_t lock; /* over the rest, and all that the builds hold */
	VEC(struct watched_build *) builds;
	struct journal journal;
	bool stopping;
	int64_t active_ns; /* monotonic: the last start, exit, hit or change of a watch */
};

/* Clear it even on failure. */
int monitor_start(struct monitor *monitor, struct monitor_setup setup, struct planner planner, struct error *err);
/* Ends all watched time and lifts every probe. */
void monitor_stop(struct monitor *monitor);
/* Stop it first. */
void monitor_clear(struct monitor *monitor);

/* With the lock held. */
/* Adds it to its build, which is made if there is none. */
void monitor_add_file(struct monitor *monitor, struct watched_file *file, const char *path);
/* As build_remove_file(). Its build goes with its last file. */
void monitor_remove_file(struct monitor *monitor, struct watched_file *file, enum watch_state marker);
/* Wakes the monitor, which then checks often again. */
void monitor_wake(struct monitor *monitor);
/* How long to wait before looking again: half of the time that has been quiet, within these bounds. */
int64_t monitor_pause_ns(const struct monitor *monitor, int64_t least_ns, int64_t most_ns);
/* As build_account(), for all; but never exact for a very large build. */
void monitor_account(struct monitor *monitor, bool exact);
