/* What the worker's `plan_probes` hands to the daemon: an array of these, by file offset. */
#pragma once

#include "common/vec.h"

struct planned_probe {
	uint64_t file_offset, vaddr;
	uint64_t ran; /* MARK_* if this host's evidence shows that it ran, so that it needs no probe */
	int64_t ran_ns;
};

DEFINE_VEC(planned_probes, struct planned_probe)
