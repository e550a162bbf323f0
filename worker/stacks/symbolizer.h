/* Reads a selection's stacks, and names their frames one binary at a time. */
#pragma once

#include "analysis/stacks/call_tree.h"
#include "worker/select/selection.h"

/* What --binary chooses of the stacks. */
enum stack_scope {
	STACKS_ENDING_IN_BINARY, /* as of the IP samples */
	STACKS_THROUGH_BINARY,
};

/* Empty if there are none. `thread` may be NULL. */
int selection_read_stacks(const struct selection *selection, enum stack_scope scope, const char *thread,
			  struct stacks *ret, struct error *err);
/* The selection's IP samples, as stacks of one frame whose binaries are in the selection's order. */
int selection_read_flat(const struct selection *selection, struct stacks *ret, struct error *err);
double stacks_weight(const struct stacks *stacks);
/* -ENODATA, with the ways to get some. */
int stacks_explain_absence(struct error *err);
/* The stacks' binaries, in their order. */
struct stored_binaries stacks_binaries(const struct selection *selection, const struct stacks *stacks);

/* Fills in the rest from named->stacks. With `inlined`, files are opened for their lines and inlined functions. */
int symbolize(const struct selection *selection, bool inlined, struct named_stacks *named, struct error *err);
