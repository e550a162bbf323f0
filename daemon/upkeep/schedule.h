/*
 * Recomputes the reports on the busiest binaries every analysis interval, if their counts have changed. Before that,
 * and at least every two minutes, turns samples into evidence and runs the upkeep.
 */
#pragma once

#include "daemon/server/jobs.h"
#include "daemon/service.h"

struct schedule;

int schedule_new(struct event_base *loop, struct jobs *jobs, const struct service *service, struct schedule **ret,
		 struct error *err);
/* Ends a round that is under way. Free the jobs next, then the schedule. Both take NULL. */
void schedule_cancel(struct schedule *schedule);
void schedule_free(struct schedule *schedule);
