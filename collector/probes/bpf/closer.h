/*
 * Closes links on threads of their own. A close lifts its probes at once and then waits about 120 ms for the kernel,
 * and those waits overlap. The threads inherit the caller's priority and descriptor table. Any thread.
 */
#pragma once

#include <pthread.h>

#include "common/base/base.h"

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t closed;
	size_t busy;
};

#define CLOSER_IDLE ((struct closer){ .lock = PTHREAD_MUTEX_INITIALIZER, .closed = PTHREAD_COND_INITIALIZER })

/* Takes `fd`; a negative one is ignored. If no thread can be started, it closes on this one. */
void closer_close(struct closer *closer, int fd);
/* Returns once the probes are lifted, because lifting many links at a time spins on the kernel's locks. */
void closer_close_in_turn(struct closer *closer, int fd);
/* Call before making a link that will lead to a close: that bounds the threads, and no link waits in a queue. */
void closer_wait_for_room(struct closer *closer);
void closer_wait_for_all(struct closer *closer);
