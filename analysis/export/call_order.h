/* Orders functions so that each follows its most frequent caller: the call-chain clustering of Ottoni and Maher. */
#pragma once

#include "analysis/binary/layout.h"

struct placed {
	const struct function *function;
	const char *name;
	double weight;
};

DEFINE_VEC(placement, struct placed)

/* `functions` is by address. Chains with the most weight for each byte come first. O(n log n). */
void order_by_calls(struct placement *functions, const struct counts *branches);
