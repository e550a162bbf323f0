/*
 * The table by which Go's runtime unwinds and prints tracebacks, usually .gopclntab. Stripping leaves it in place, and
 * it has the name, bounds, lines and inlined calls of every Go function. Its strings last as long as the elf_file.
 * Reading it is linear in its size and that of the code. One thread only.
 */
#pragma once

#include "analysis/binary/dwarf/inline_stack.h"

struct go_function {
	uint64_t vaddr;
	const char *name;
	uint32_t size;
	uint32_t package;    /* equal for the functions that were compiled together */
	uint32_t start_line; /* 0 before Go 1.20 */
	uint32_t details;    /* where the table has the rest */
	bool is_foreign;     /* a label of a C object or of the linker, which may be data */
	bool is_wrapper;     /* the compiler wrote it */
	bool is_assembly, defers;
	bool is_outermost, switches_stacks;
};

#define GO_NOT_INLINED UINT32_MAX

/* Instructions with one place in the source. A stretch lasts until the next one begins. */
struct go_stretch {
	uint64_t vaddr;
	const char *file; /* or NULL. Equal paths have equal pointers */
	uint32_t line;
	uint32_t call; /* the innermost inlined call, or GO_NOT_INLINED */
};

struct go_call {
	const char *name;
	uint64_t site;	     /* an instruction that has the place of the call */
	uint32_t start_line; /* 0 before Go 1.20 */
	bool is_wrapper;
};

struct go_body {
	VEC(struct go_stretch) stretches; /* by address, from the function's start on */
	VEC(struct go_call) calls;	  /* those that left an instruction, each after the one that it is in */
};

DEFINE_VEC(go_functions, struct go_function)

struct go_table;

/* Read on first use, and owned by the file. NULL if there is none or its list of functions is damaged. */
struct go_table *go_table_of(struct elf_file *file);

/* By address, never overlapping. */
const struct go_functions *go_table_functions(const struct go_table *table);
/* Visits each address at which the function's frame changes its size, which is without a pushed return address. */
void go_table_walk_frame_sizes(const struct go_table *table, const struct go_function *function,
			       void (*visit)(void *context, uint64_t vaddr, uint32_t size), void *context);
/* NULL if it is foreign or damaged. Borrowed until the body of another function is asked for. */
const struct go_body *go_table_body(struct go_table *table, const struct go_function *function);
/* `vaddr` must be in the function. O(log n). */
const struct go_stretch *go_body_at(const struct go_body *body, uint64_t vaddr);

/* As debug_info_line() and inline_stacks_at(). `table` may be NULL. */
bool go_table_line(struct go_table *table, uint64_t vaddr, struct source_line *ret);
bool go_table_frames(struct go_table *table, uint64_t vaddr, struct source_frames *frames);
/* As in the stacks of Go's own profiles, which leave out wrappers and runtime.goexit. So there may be no frame. */
bool go_table_traceback(struct go_table *table, uint64_t vaddr, struct source_frames *frames);
