/* Which binaries have run, and as whose main program. */
#pragma once

#include "store/counts/read.h"

/* The files with a function table that have counts or evidence, in an order that a merge does not change. */
struct row_ids store_sampled_programs(struct store *store);
/* The main programs of the stored processes under the filter, whether or not a sample fell into them. */
struct row_ids store_process_programs(struct store *store, const struct store_filter *filter);
/* Whether a host's id or name is that of this database's daemon. */
bool store_is_own_host(struct store *store, const char *host);
