/* A function together with the parts that the compiler split off it, each with its blocks counted. */
#pragma once

#include "analysis/annotate/block_counts.h"

struct function_parts {
	VEC_FIELDS(struct flow_graph); /* the part with the entry first, then the others by address */
};

/* `function` may be any part. Clear the zeroed `parts` after a failure too. Takes a pass over the layout's names. */
int function_parts_build(struct program *program, const struct function *function, const struct profile *profile,
			 struct function_parts *parts, struct error *err);
void function_parts_clear(struct function_parts *parts);
