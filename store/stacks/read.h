/* Queries over the stored call stacks. */
#pragma once

#include "common/model/stack.h"
#include "store/counts/read.h"

/*
 * The stacks of the windows and processes under the filter; with a binary, those that have a frame in it. Every node
 * is on the path of some count, and no path is longer than MAX_STACK_DEPTH. JIT code with names has slots for offsets,
 * as in counts. Other JIT code is in [anon], and a frame in no known or kept file in [unmapped], both at the offset 0.
 * A binary may have no counts: see store_read_binary().
 */
void store_read_stacks(struct store *store, const struct store_filter *filter, struct stacks *ret);
/* Likewise for the pieces of branch records that are kept with them: see STACK_OF_RANGE. */
void store_read_placed_branches(struct store *store, const struct store_filter *filter, struct stacks *ret);

/* Whether all the stacks of a database from outside can be read. It needs memory for one partition at a time. */
bool store_stacks_are_sound(struct store *store);
