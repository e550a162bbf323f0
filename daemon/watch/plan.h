/* Has workers identify a file and find the functions to probe, and stores what they found. It blocks. */
#pragma once

#include "daemon/examine.h"
#include "daemon/query/plan_probes.h"

struct probe_plan {
	int64_t binary_id;
	struct planned_probes probes; /* by file offset, each once */
	uint64_t starter_offset;      /* or 0 */
	uint64_t unwatchable;	      /* the other functions */
	char *identity, *debug_path;  /* for the cache; NULL if it should not have this file */
};

/* Refuses what must not be probed. `cancel_fd` is as in a worker_request. Clear the plan even on failure. */
int plan_make(const struct service *service, int fd, const char *path, int cancel_fd, struct probe_plan *plan,
	      struct error *err);
/* Copies the file to the cache. Apart from planning, so that arming need not wait for it. */
void plan_cache(const struct service *service, int fd, struct probe_plan *plan);
void plan_clear(struct probe_plan *plan);
