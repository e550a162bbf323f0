/* Which addresses of a binary ran and which never did, for the reports on heat: by block, or else by function. */
#pragma once

#include "analysis/coverage/state.h"
#include "store/counts/read.h"
#include "worker/query.h"

/* If it is executed, that is known only of its start. */
struct code_stretch {
	uint64_t vaddr;
	uint64_t idle_before; /* the never-entered bytes of all earlier stretches */
	int64_t watched_ns;
	uint32_t size;
	enum coverage_state state; /* executed, never entered or unseen */
};

/* By address. */
DEFINE_VEC(code_states, struct code_stretch)

/* Empty if the binary was never watched. Evidence that cannot be read costs only a warning. */
struct code_states code_states_load(struct query *query, const struct stored_binary *binary,
				    const struct store_filter *filter);
/* Whether over half of the bytes from `first` to `last` never ran. O(log n). */
bool code_states_mostly_idle(const struct code_states *states, uint64_t first, uint64_t last);
/* The state of a run of instructions. It was never entered only if none of its bytes was. */
struct code_stretch code_states_of(const struct code_states *states, uint64_t vaddr, uint32_t size);
