/* Takes in what the worker has staged, a whole unit or record of evidence at a time. A second time changes nothing. */
#pragma once

#include "store/store.h"

struct absorbed {
	uint64_t units;		 /* that were new, or newer */
	uint64_t records;	 /* of evidence, likewise */
	uint64_t named_binaries; /* provisional ones whose file is now known */
};

/* Both are inside a transaction. A failure of either is the failure of `store`. */
void store_absorb(struct store *store, struct store *from, struct absorbed *sum);
