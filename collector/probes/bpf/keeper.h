/*
 * A thread with a descriptor table of its own, which makes and closes links for others. A process that is killed closes
 * the links of one table one by one, at about 120 ms each, but its tables side by side.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "common/base/base.h"

enum keeper_state {
	KEEPER_UNUSED,
	KEEPER_RUNNING,
	KEEPER_ABSENT, /* its jobs run on the caller's thread, with the caller's table */
};

/* Zero it, and set the first three fields. */
struct keeper {
	pthread_mutex_t lock; /* held throughout a job */
	_Atomic(enum keeper_state) state;
	int kept_fds[2]; /* of the first caller's table */
	pthread_t thread;
	sem_t asked, done;
	int (*job)(void *argument); /* NULL ends the thread */
	void *argument;
	bool is_urgent;
	int result;
};

/* Waits for the job and returns its result. From the first urgent one on, the thread has a high priority. Any thread.
 */
int keeper_run(struct keeper *keeper, int (*job)(void *argument), void *argument, bool is_urgent);
void keeper_end(struct keeper *keeper);
