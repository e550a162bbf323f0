/*
 * The source functions that an instruction belongs to: the one that holds it, and those inlined into that.
 * Split DWARF comes from the elf_file's split source, for the CUs that are looked up only. Without it, or without a
 * DIE for the code, there is one frame, with a line and no name. Names may be missing without the common file of dwz.
 * DIEs nested more than 1024 deep are left out. One thread only.
 */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"

struct source_frame {
	const char *name; /* the linkage name, else the plain one; "" if DWARF has none. Lasts as long as the reader */
	const char *file; /* of `line`, or NULL */
	uint32_t start_line; /* where the function is declared; 0 if unknown */
	/* The innermost frame has the instruction's place; each other has that of its call. Raw, as in DWARF. */
	uint32_t line, column, discriminator;
};

DEFINE_VEC(source_frames, struct source_frame)

struct inline_stacks;

/* `info` is borrowed. A CU is walked once, on first use; after that a lookup is O(log n + frames). */
struct inline_stacks *inline_stacks_new(struct debug_info *info);
void inline_stacks_free(struct inline_stacks *stacks);
DEFINE_CLEANUP(struct inline_stacks *, inline_stacks_free)

/*
 * Replaces `frames`, the outermost first, with what llvm-symbolizer --inlines gives, except that the outermost name is
 * DWARF's too, as in llvm-profgen, not the symbol's: f, never f.cold. False if DWARF knows nothing.
 */
bool inline_stacks_at(struct inline_stacks *stacks, uint64_t vaddr, struct source_frames *frames);

#define COPY_NONE UINT32_MAX

/* A function's own code, or an inlined copy of it, which may have no code left. Files may be NULL. */
struct code_copy {
	const char *name, *file, *call_file;
	uint32_t line, call_line, call_column;
	uint32_t caller;     /* an earlier copy, or COPY_NONE */
	bool is_nested;	     /* it is written inside another function, as a lambda is */
	bool is_implicit;    /* the compiler wrote it */
	bool may_be_inlined; /* also where DWARF shows no copy */
};

/* Addresses in one copy. A stretch lasts until the next one begins. */
struct copy_stretch {
	uint64_t vaddr;
	uint32_t copy; /* the innermost, or COPY_NONE */
};

struct code_label {
	const char *file;
	uint32_t line;
};

struct code_copies {
	VEC_FIELDS(struct code_copy);
	VEC(struct copy_stretch) stretches;
	VEC(struct code_label) labels; /* those of `goto`, in no order */
	bool is_from_gcc;
};

static inline void code_copies_clear(struct code_copies *copies)
{
	vec_clear(&copies->stretches);
	vec_clear(&copies->labels);
	vec_clear(copies);
}

/* Replaces `ret` with all of a CU's copies, also those in functions that the linker dropped or folded. */
void inline_stacks_list(struct inline_stacks *stacks, size_t cu_index, struct code_copies *ret);

/* A sentence on what the lookups so far have lacked, such as .dwo files, with the remedy; or NULL. Borrowed. */
const char *inline_stacks_problem(struct inline_stacks *stacks);
