/* What an import or a merge has changed. */
#pragma once

#include <stdint.h>

struct absorbed {
	uint64_t partitions;	 /* that were new, or newer */
	uint64_t records;	 /* of evidence, likewise */
	uint64_t named_binaries; /* provisional ones whose file is now known */
};
