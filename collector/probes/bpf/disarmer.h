/*
 * The thread that lifts probes after their first hit, at real-time priority or else the best that is allowed.
 * A shard is relinked once its traps have cost about as much as that will, so neither cost can far exceed the other.
 * Probes that were hit and trap no more cost nothing, so only the first few are lifted.
 */
#pragma once

#include "collector/probes/bpf/shards.h"

/* Set the first four fields, and zero the rest. */
struct disarmer {
	struct shards *shards;
	int end_fd; /* an eventfd: the thread ends when it is readable, and makes it so if it fails */
	void (*before_relink)(void *context, const struct shard *shard);
	void *context;
	pthread_t thread;
	atomic_uint beats; /* rises several times a second while there is work, unless the thread is stuck */
	atomic_bool failed;
	struct error error; /* once `failed` is set */
};

int disarmer_start(struct disarmer *disarmer, struct error *err);
/* Whether there have been traps that it should have looked at. Any thread. */
bool disarmer_has_work(const struct disarmer *disarmer);
