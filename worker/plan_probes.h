/* What the worker's `plan_probes` hands to the daemon: one struct planned_file, and then the probes by file offset. */
#pragma once

#include "collector/probes/probe_set.h"
#include "collector/probes/proof/loads.h"

struct planned_file {
	struct code_map code;	 /* without its hash */
	uint64_t starter_offset; /* or 0 */
	struct probe_place finishers[MAX_FINISHERS];
	uint64_t finisher_count;
	uint64_t unwatchable; /* the functions that get no probe */
	uint64_t is_library;
	int64_t latest_ns; /* the end of this host's last period of the build */
};

struct planned_probe {
	struct probe_place place;
	uint64_t size; /* of its function */
	uint64_t ran;  /* MARK_* if this host's evidence shows that it ran, so that it needs no probe */
	int64_t ran_ns;
};

DEFINE_VEC(planned_probes, struct planned_probe)
