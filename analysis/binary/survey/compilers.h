/* How each compilation unit was built, which decides what its DWARF can be trusted to show. */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/survey/internal.h"

struct unit_notes {
	const char *producer; /* never NULL */
	bool has_types;	      /* which -g1 and -gmlt leave out */
	bool lists_calls;     /* which Clang does only when it optimises */
	/* An initialiser that the compiler may have run, or a function that was folded into that of another unit. */
	bool has_hidden_callers;
	uint32_t own_functions; /* with code, written in its own file */
	bool is_from_clang;
	bool shares_a_section; /* between two functions, which LLVM's link-time optimiser never does */
};

/* What the unit's own DIE says. The walk of its children adds the rest. */
struct unit_notes unit_notes_start(const struct survey *survey, const struct debug_info *info, Dwarf_Die *unit);
/* Call once all are walked. */
void unit_notes_settle(struct unit_notes *units, size_t count);
/* Notes what follows for one of the unit's functions. */
void unit_notes_describe(const struct unit_notes *unit_notes, Dwarf_Die *unit, struct function_notes *notes);
