/* Which JIT code lies where. New code replaces whatever it covers. Each operation is O(log n) on average. */
#pragma once

#include "analysis/binary/jit/code_log.h"

/* Beyond this, the older half is forgotten. */
#define CODE_INDEX_MAX (512 * KIB)

DEFINE_VEC(jit_codes, struct jit_code)

/* All zeroes is an empty one. */
struct code_index {
	struct jit_codes settled; /* sorted and never overlapping */
	void *recent;		  /* a tsearch() tree, which lies over the settled code */
	size_t recent_count;
};

void code_index_add(struct code_index *index, struct jit_code code);
/* The name_offset of the code at the address, or 0. */
uint64_t code_index_find(const struct code_index *index, uint64_t address);
/* Brings all of it into `settled`. O(n). */
void code_index_settle(struct code_index *index);
void code_index_clear(struct code_index *index);
