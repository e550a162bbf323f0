/*
 * Places the ranges and calls of a branch record in their calling contexts, if its sample has a call stack too. Going
 * back in time, a call takes a frame off the stack and a return puts one on, and only the code tells which a branch is.
 * So this is done at import, for the files at hand that have pseudo-probes. The rules are llvm-profgen's.
 */
#pragma once

#include "collector/pipeline/call_stack.h"
#include "worker/import/tables.h"

/* All zeroes is an empty one. */
struct import_contexts {
	struct map by_image;
};

void import_contexts_clear(struct import_contexts *contexts);
/* Adds them to the window's stacks: see STACK_OF_RANGE. False if the record is in no such file. */
bool import_contexts_add(struct import_contexts *contexts, const struct import_tables *tables, struct task *task,
			 const struct perf_record *record, const struct call_stack *stack);
