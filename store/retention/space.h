/* The room that the database takes on disk, and what keeping it small has cost. */
#pragma once

#include "store/store.h"

/* The pages in use and the free ones. */
int64_t store_used_bytes(struct store *store);
int64_t store_free_bytes(struct store *store);
/* Cuts up to 2 MiB of free pages off the file. Returns the bytes cut. */
int64_t store_shrink(struct store *store);
/* Empties the write-ahead log unless a query is reading it; never waits for one. Call it outside a transaction. */
void store_truncate_log(struct store *store);

/* Counters that outlast the daemon. Adding 0 writes nothing. */
void store_add_cost(struct store *store, const char *name, int64_t count);
int64_t store_read_cost(struct store *store, const char *name);
