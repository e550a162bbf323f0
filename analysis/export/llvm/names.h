/*
 * Which of a layout's functions are one function to a sample profile: all that DWARF or the pseudo-probes give the same
 * name, such as the hot and cold parts of one, its clones, and static functions of different files.
 */
#pragma once

#include "analysis/binary/dwarf/inline_stack.h"
#include "analysis/binary/pseudo_probes/table.h"

struct named_function {
	const char *name;		    /* borrowed from the inline_stacks or the probes */
	VEC(const struct function *) parts; /* never empty */
	bool listed;			    /* for the caller */
};

/* Symbols that may share a name in DWARF are equal up to their first dot. */
struct symbol_stem {
	uint64_t hash;
	const struct function *function;
};

struct function_names {
	const struct layout *layout;
	struct inline_stacks *stacks; /* NULL if the probes give the names */
	const struct pseudo_probes *probes;
	VEC(struct symbol_stem) stems; /* by hash */
	struct name_lookup *lookups;   /* by position in the layout */
	struct map by_name;
};

/* Borrows all. O(n log n) in the layout's functions; DWARF is read only for those asked for and their namesakes. */
void function_names_init(struct function_names *names, const struct layout *layout, struct inline_stacks *stacks,
			 const struct pseudo_probes *probes);
void function_names_clear(struct function_names *names);

/* NULL if it is not described. Borrowed. */
struct named_function *function_names_find(struct function_names *names, const struct function *function);
/* The name under which a branch to this address counts as a call, or NULL if it is none. The caller frees it. */
char *function_names_callee(struct function_names *names, uint64_t vaddr);
