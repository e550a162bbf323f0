/* What the worker's `plan_probes` hands to the daemon: an array of these, by file offset. */
#pragma once

#include "common/vec.h"

struct planned_probe {
	uint64_t file_offset, vaddr;
	uint64_t has_run; /* nonzero if this host's evidence shows it, so that it needs no probe */
};

DEFINE_VEC(planned_probes, struct planned_probe)
