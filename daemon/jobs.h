/*
 * Runs blocking work off the event loop, a few jobs at a time and in order of arrival. Each job has a thread for as
 * long as it runs, so an idle daemon has none. Called on the event loop only.
 */
#pragma once

#include <event2/event.h>
#include <pthread.h>

#include "common/error.h"

struct job {
	void (*run)(struct job *job);	 /* on a thread; not called if the daemon stops first */
	void (*finish)(struct job *job); /* on the event loop, always */

	struct jobs *owner;
	struct job *next;
	pthread_t thread;
};

int jobs_new(struct event_base *loop, struct jobs **ret, struct error *err);
/* Waits for the running jobs: cancel them first. */
void jobs_free(struct jobs *jobs);
void jobs_add(struct jobs *jobs, struct job *job);
