/*
 * Makes a layout's functions, sorted and disjoint, out of symbols that repeat, overlap or have no size.
 *
 * - Aliases are one function. Its name is a typed symbol's before a label's, then an exported one before a local one,
 *   then the one with fewer leading underscores (puts, which is weak, before _IO_puts), global before weak, shorter.
 * - A symbol without a size reaches to the next function or the end of its section. Inside a sized one it is ignored.
 * - A sized function inside another is a second entry point: it takes over the rest.
 * - Unwind entries give the functions that no symbol covers, without names.
 */
#pragma once

#include "analysis/binary/layout.h"

/* Worst first. */
enum candidate_kind {
	CANDIDATE_END, /* no function: it only ends the one before */
	CANDIDATE_LABEL,
	CANDIDATE_FUNCTION,
	CANDIDATE_STUB, /* its name gets "@plt" */
};

struct candidate {
	uint64_t vaddr;
	const char *name; /* borrowed; "@VERSION" is cut off */
	uint32_t size;	  /* 0 if unknown */
	uint8_t kind;	  /* enum candidate_kind */
	uint8_t binding;  /* STB_* */
};

DEFINE_VEC(candidates, struct candidate)
DEFINE_VEC(function_bounds, struct function)

/* Sorts by address and merges aliases. */
void candidates_settle(struct candidates *candidates);
/* Adds copies of `more`, which it settles, without sorting the settled ones again. */
void candidates_merge(struct candidates *settled, struct candidates *more);

/* Fills in layout->functions from settled candidates. It sorts `bounds`. Set the segments and sections first. */
void function_table_build(struct layout *layout, const struct candidates *candidates, struct function_bounds *bounds);
