/* Threads that hold what must end with this process, and that other processes wait for. */
#pragma once

#include <pthread.h>

#include "common/base/error.h"

/* Starts it with all signals blocked, since a handler would find the wrong descriptors there. 0 or -errno. */
int own_thread_start(pthread_t *ret, void *(*run)(void *argument), void *argument);
/*
 * Gives the calling thread, and those that it starts, a descriptor table with only these and stderr. So no child
 * inherits what they open, and it is closed when they end, whatever holds up the other threads. Sorts `kept`, and
 * ignores -1.
 */
int own_thread_take_descriptors(int *kept, size_t count, struct error *err);
/* For the calling thread and those it starts, as far as is allowed. */
void own_thread_raise_priority(void);
