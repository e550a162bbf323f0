/* Counts summed by function, and functions found by the name that a user types. */
#pragma once

#include "analysis/binary/layout.h"

struct function_heat {
	const struct function *function; /* borrowed from the layout; NULL for all heat outside any function */
	uint64_t count;
	double weight;
};

DEFINE_VEC(function_heats, struct function_heat)

/*
 * The `limit` heaviest, by falling weight and then by address. Each count goes to the function that holds its `from`,
 * by which `counts` is sorted. Takes a search per function that has heat, and no sort of the rest.
 */
struct function_heats function_heat_hottest(const struct layout *layout, const struct counts *counts, size_t limit);

DEFINE_VEC(function_list, const struct function *)

/* The functions called `name`: as linked, as demangled, without the parameter list, or as a report shortens it. */
struct function_list function_search(const struct layout *layout, const char *name);
/* Whether a label is called `name` as above, or with `shortened`, whether a report may shorten it to that. */
bool function_label_fits(const char *label, const char *name, bool shortened);
/*
 * "did you mean 'NAME'? " for a name that was not found, or NULL: a hot function that is a slip of the keyboard away,
 * or else the hottest whose name holds what was typed. The caller frees it.
 */
char *function_suggest(const struct layout *layout, const struct counts *counts, const char *typed);
