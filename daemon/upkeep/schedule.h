/*
 * Recomputes the reports on the busiest binaries every analysis interval, if their counts have changed. Before that,
 * and at least every two minutes, turns samples into evidence and runs the upkeep.
 */
#pragma once

#include "daemon/ingest/writer.h"
#include "daemon/server/jobs.h"
#include "daemon/upkeep/symbols.h"

struct schedule;

int schedule_new(struct event_base *loop, struct jobs *jobs, const struct upkeep *upkeep,
		 const struct worker_setup *worker, struct writer *writer, struct symbol_finder *symbol_finder,
		 struct schedule **ret, struct error *err);
/* Ends a round that is under way. Free the jobs next, then the schedule. Both take NULL. */
void schedule_cancel(struct schedule *schedule);
void schedule_free(struct schedule *schedule);
