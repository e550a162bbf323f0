/*
 * The one authority on where a probe may go. The kernel runs a probed instruction in another place, or imitates it, and
 * accepts some that then behave differently. So only forms that tests/support/probe_forms.py runs are allowed.
 */
#pragma once

#include "analysis/binary/code/disassembler.h"
#include "common/base/cursor.h"
#include "common/base/vec.h"

/* No more of a function's code than this is looked at. */
#define PROBE_REACH_BYTES 256

struct relocated_bytes {
	uint64_t vaddr, size;
};

/* Where a binary's code may differ in memory from the file, whose instruction is the one that the kernel runs. */
struct code_changes {
	VEC(struct relocated_bytes) relocated; /* by address */
	/* Tracers rewrite the calls that -mfentry adds, which go to this address or through this GOT slot. Or 0. */
	uint64_t fentry_vaddr, fentry_slot;
};

enum probe_choice {
	PROBE_FIRST,	/* the first instruction, if that is allowed */
	PROBE_CHEAPEST, /* rather a later one that the kernel need not step */
};

/*
 * How far from `vaddr`, where `code` starts and is entered, its probe goes: on an instruction that every entry reaches.
 * False if there is none. `code` ends with the function or the block at the latest.
 */
bool probe_point_find(struct disassembler *disassembler, const struct code_changes *changes, struct cursor code,
		      uint64_t vaddr, enum probe_choice choice, uint8_t *ret_distance);
