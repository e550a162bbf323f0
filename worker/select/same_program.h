/* Whether two stored binaries are builds of one program, by the names in their function tables. */
#pragma once

#include "analysis/coverage/function_match.h"
#include "store/store.h"

/* The names of one binary's functions, for comparing it with several others. */
struct name_set {
	struct survey survey; /* holds the text of `matched` */
	struct matched_names matched;
};

struct name_set name_set_read(struct store *store, int64_t binary_id);
void name_set_clear(struct name_set *names);

/* False if either has no names. O(n log n) in their functions. */
bool binaries_resemble(struct store *store, int64_t one_id, int64_t other_id);
