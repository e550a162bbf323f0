/*
 * The thread that looks after the builds under watch: it hears of processes and of writers, checks the budgets and
 * stores new evidence at each flush interval. It never reads a binary or sets a probe, so that it is always prompt.
 * The longer nothing happens, the less often it wakes.
 */
#pragma once

#include "daemon/watch/build.h"

struct keeper {
	const struct service *service;
	struct doorbell doorbell;
	int signal_fd, wake_fd;
	int cancel[2]; /* a socket pair, hung up at the stop to end a worker that is reading a file */
	pthread_t thread;
	bool running;

	pthread_mutex_t lock;	/* over the rest, and all that the builds hold; taken before the store's */
	pthread_cond_t changed; /* it has started or is stopping, or a watched path may have changed */
	VEC(struct build *) builds;
	bool stopping;
	int64_t stirred_ns;   /* monotonic: the last start, exit, hit or change of a watch */
	struct error failure; /* of the latest flush */
};

/* Clear it even on failure. */
int keeper_start(struct keeper *keeper, const struct service *service, struct error *err);
/* Ends all watched time, lifts every probe and stores the evidence. */
void keeper_stop(struct keeper *keeper);
/* Stop it first. */
void keeper_clear(struct keeper *keeper);

/* With the lock held. */
/* NULL if that binary is not watched. */
struct build *keeper_find(const struct keeper *keeper, int64_t binary_id);
void keeper_add(struct keeper *keeper, struct build *build);
/* Ends a quiet time. */
void keeper_stir(struct keeper *keeper);
/* How long to wait before looking again: half of the time that has been quiet, within these bounds. */
int64_t keeper_pause_ns(const struct keeper *keeper, int64_t least_ns, int64_t most_ns);
/* Stores hits and periods in one transaction, and frees the builds that have no file left. */
int keeper_flush(struct keeper *keeper, struct error *err);
