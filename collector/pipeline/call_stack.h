/* Turns a sample's call chain, registers and copy of the stack into frames. A walk makes no allocation or system call.
 */
#pragma once

#include "collector/pipeline/locate.h"
#include "common/model/stack.h"

/* For sample_regs_user: the general registers and the instruction pointer. */
#ifdef __aarch64__
#define CALL_STACK_REGISTERS UINT64_C(0x1ffffffff)
#else
#define CALL_STACK_REGISTERS UINT64_C(0xff01ff)
#endif

/* Borrows from the address space that it was walked in. */
struct call_stack {
	size_t depth;
	enum stack_end end;
	struct stack_frame frames[MAX_STACK_DEPTH]; /* innermost first */
	struct mapping *mappings[MAX_STACK_DEPTH];  /* of each; NULL in the kernel, or if it is unmapped */
};

void call_stack_walk(struct machine *machine, struct addr_space *space, const struct perf_record *record,
		     struct call_stack *ret);
/* Of the task, only the process and the parent are read, and what `series_began` needs. */
void call_stack_add(struct machine *machine, struct task *task, const char *thread, const struct perf_record *record,
		    const struct call_stack *stack);
/* Both, for the record's task as it is now. The sample's address is not counted. */
void call_stack_count(struct machine *machine, const struct perf_record *record);
