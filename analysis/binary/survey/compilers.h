/* How each compilation unit was built, which decides what its DWARF can be trusted to show. */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/survey/internal.h"

struct cu_notes {
	const char *producer, *name; /* never NULL */
	int language;
	bool lacks_dies;  /* it is split, and the rest was not found */
	bool has_types;	  /* which -g1 and -gmlt leave out */
	bool lists_calls; /* which Clang does only when it optimises */
	/* An initialiser that the compiler may have run, or a function that was folded into that of another CU. */
	bool has_hidden_callers;
	uint32_t own_functions; /* with code, written in its own file */
	bool is_from_clang;
	bool shares_a_section; /* between two functions, which LLVM's link-time optimiser never does */
};

/* What the CU's own DIE says. The walk of its children adds the rest. `full` is that of its split part, or `cu`. */
struct cu_notes cu_notes_start(const struct survey *survey, struct debug_info *info, Dwarf_Die *cu, Dwarf_Die *full);
/* Call once all are walked. */
void cu_notes_settle(struct cu_notes *cus, size_t count);
/* Notes what follows for one of the CU's functions. */
void cu_notes_describe(const struct cu_notes *cu_notes, Dwarf_Die *cu, struct function_notes *notes);
