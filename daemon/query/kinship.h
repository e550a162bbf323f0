/* Whether two stored binaries are builds of one program, by the names in their function tables. */
#pragma once

#include "daemon/store/store.h"

/* False if either has none. O(n log n) in their functions. */
bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id);
