/*
 * Work that runs on a thread of its own if one can be had, and otherwise when its result is needed. Side jobs leave one
 * CPU to their callers, unless one of those is waiting for a job. A job may not wait for another.
 */
#pragma once

#include <pthread.h>

#include "common/base/base.h"

/* Set the first two fields, and leave the rest zero. It must stay where it is until it is finished or cancelled. */
struct side_job {
	void (*run)(void *context); /* with a stack of 256 KiB */
	void *context;
	pthread_t thread;
	bool has_thread, is_done;
};

void side_job_start(struct side_job *job);
/* Returns when the work is done, and does it if no thread has. It may be called again. */
void side_job_finish(struct side_job *job);
/* Only waits for the thread, if there is one. */
void side_job_cancel(struct side_job *job);
