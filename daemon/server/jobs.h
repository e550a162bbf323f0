/*
 * Runs blocking work off the event loop, a few jobs at a time. Users take turns, none fills every slot, and guests
 * together leave one free. Each job has a thread for as long as it runs, so an idle daemon has none. Called on the
 * event loop only. Each call costs O(waiting jobs).
 */
#pragma once

#include <event2/event.h>
#include <pthread.h>

#include "common/base/wire/method.h"

struct job {
	void (*run)(struct job *job);	 /* on a thread; not called if the daemon stops first */
	void (*finish)(struct job *job); /* on the event loop, always */
	uid_t uid;			 /* whom it is for; 0 also for the daemon's own work */
	bool guest;			 /* that is neither root nor the daemon's user */
	enum job_lane lane;

	struct jobs *owner;
	uint64_t turn;
	struct job *next;
	pthread_t thread;
};

int jobs_new(struct event_base *loop, struct jobs **ret, struct error *err);
/* Waits for the running jobs: cancel them first. */
void jobs_free(struct jobs *jobs);
void jobs_add(struct jobs *jobs, struct job *job);
