/* Locks that are released at the end of their scope. */
#pragma once

#include <pthread.h>

#include "common/base/base.h"

DEFINE_CLEANUP(pthread_mutex_t *, pthread_mutex_unlock)

#define LOCK_SCOPE(mutex)                                                                                              \
	CLEANUP(pthread_mutex_unlockp)                                                                                 \
	__attribute__((unused)) pthread_mutex_t *locked_ = (pthread_mutex_lock(mutex), mutex)
