/* Steps from frame to frame through a copy of a user stack. The registers, the bytes and the rules are all foreign. */
#pragma once

#include "collector/pipeline/perf_record.h"
#include "common/model/stack.h"
#include "common/model/unwind_table.h"

struct unwinder {
	const uint8_t *copy;
	uint64_t copy_start, copy_size;
	bool x86;
	uint8_t fp, sp, pc; /* their numbers */
	bool interrupted;   /* the frame is at an instruction that has yet to run, and not after a call */
	uint64_t known;	    /* a bit for each register */
	uint64_t registers[UNWIND_REGISTERS];
	enum stack_end end; /* once a step has failed */
};

/* False without an instruction pointer. */
bool unwinder_init(struct unwinder *unwinder, const struct sample_stack *stack);
/* Moves to the caller, by the frame pointer if `rule` is NULL. False at the end of the stack. */
bool unwinder_step(struct unwinder *unwinder, const struct unwind_rule *rule);
/* On AArch64, leaves a function without a rule by its link register, unless it has saved that in a frame. */
bool unwinder_leave_leaf(struct unwinder *unwinder);
