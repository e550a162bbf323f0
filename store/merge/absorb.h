/* Takes in what the worker has staged for an import. Doing so a second time changes nothing. */
#pragma once

#include "store/store.h"

/* Both are inside a transaction. A failure of either is the failure of `store`. */
void store_absorb(struct store *store, struct store *from, struct absorbed *sum);
