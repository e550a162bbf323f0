/*
 * The thread that lifts probes after their first hit, at real-time priority or else the best that is allowed.
 * A shard that keeps trapping is relinked at once. One that does not waits 50 ms, so that a burst of first hits costs
 * one relink.
 */
#pragma once

#include "collector/probes/bpf/shards.h"

typedef void before_relink_fn(void *context, const struct shard *shard);

struct disarmer {
	struct shards *shards;
	int end_fd; /* an eventfd: the thread ends when it is readable, and makes it so if it fails */
	before_relink_fn *before_relink;
	void *context;
	pthread_t thread;
	atomic_uint beats;	      /* rises several times a second while there is work, unless the thread is stuck */
	_Atomic uint64_t lifted_hits; /* as of the last time that it had nothing to do */
	atomic_bool failed;
	struct error error; /* once `failed` is set */
};

int disarmer_start(struct disarmer *disarmer, struct shards *shards, int end_fd, before_relink_fn *before_relink,
		   void *context, struct error *err);
void disarmer_join(struct disarmer *disarmer);
/* Whether a probe that was hit may still be in place. Any thread. */
bool disarmer_has_work(const struct disarmer *disarmer);
