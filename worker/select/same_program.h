/* Whether two stored binaries are builds of one program, by the names in their function tables. */
#pragma once

#include "store/store.h"

/* The names of one binary's functions, for comparing it with several others. */
struct name_set;

struct name_set *name_set_read(struct store *store, int64_t binary_id);
void name_set_free(struct name_set *names);
DEFINE_CLEANUP(struct name_set *, name_set_free)

/* False if either has none. */
bool name_set_resemble(const struct name_set *one, const struct name_set *other);
/* The same for a single pair. O(n log n) in their functions. */
bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id);
