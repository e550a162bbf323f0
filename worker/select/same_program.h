/* Whether two stored binaries are builds of one program, by the names in their function tables. */
#pragma once

#include "store/store.h"

/* The names of one binary's functions, for comparing it with several others. */
struct kin_names;

struct kin_names *kin_names_read(struct store *store, int64_t binary_id);
void kin_names_free(struct kin_names *names);
DEFINE_CLEANUP(struct kin_names *, kin_names_free)

/* False if either has none. */
bool kin_names_resemble(const struct kin_names *one, const struct kin_names *other);
/* The same for a single pair. O(n log n) in their functions. */
bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id);
