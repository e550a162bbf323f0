/*
 * The memory that a file's probes cost its processes. The kernel writes a probe into a private copy of its page. Forks
 * share that copy until a probe on the page is set or lifted, which gives each process its own.
 */
#pragma once

#include "collector/probes/proof/presence.h"

/* Zero it for each new set. */
struct footprint {
	uint64_t pages; /* of the file that hold a probe, or did */
	uint64_t bytes; /* the last result */
	uint64_t measured_bytes;
	int64_t due_ns; /* monotonic: of the next measurement */
};

/*
 * While a copy of every page in every process would fit in `allowed_bytes`, this returns that bound. Beyond it, it
 * measures a sample of the processes, as often as a quarter of a percent of a core allows. Call it where the presence
 * may be called; it takes 60 ms at the most, or the time to read one process's mappings.
 */
uint64_t footprint_bytes(struct footprint *footprint, const struct presence *presence, const struct probe_set *set,
			 uint64_t allowed_bytes);
