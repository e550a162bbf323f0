/* `profctl forget`: withdraws all the evidence on a program, so that no merge brings it back. See records.h. */
#pragma once

#include "store/store.h"

struct forgettable {
	struct row_ids builds;
	struct strings paths;	  /* inert: all that the builds have had */
	struct strings namesakes; /* inert: the paths of other watched binaries that may be builds of it */
	bool is_ambiguous;	  /* the name fits programs that no path links */
	int64_t last_ns;	  /* when any of it was last known to run, or 0 */
};

/* `name` is an inert path or file name. Call both inside a transaction. */
struct forgettable store_find_forgettable(struct store *store, const char *name);
/* Returns how many records it has withdrawn. */
uint64_t store_forget(struct store *store, const struct forgettable *program);
void forgettable_clear(struct forgettable *program);
