/* Finds the source functions of one build again in another: by name and, for statics, by file. */
#pragma once

#include "analysis/binary/survey/survey.h"

/* Positions of leaders. `certain` is false where a name is shared and files are unknown or do not tell. */
struct function_match {
	uint32_t ours, theirs;
	bool certain;
};

struct matched_name {
	uint64_t key, file_key; /* of the name, and of the file without its directory: 0 if it is unknown */
	uint64_t numbered_key;	/* of a name with a lambda's number in it, which `key` leaves out; else 0 */
	const char *file;
	uint32_t leader;
	bool is_local;
	bool is_common; /* any program may have it */
};

/* The names of a survey, which it borrows, ready for matching. Functions without a name match nothing. */
DEFINE_VEC(matched_names, struct matched_name)

struct matched_names matched_names_of(const struct survey *survey);

/* Visits each pair that may be one function, some more than once. O(n), but quadratic in the bearers of one name. */
void function_match_all(const struct matched_names *ours, const struct matched_names *theirs,
			void (*visit)(void *context, struct function_match match), void *context);
/* Whether over half of the names on the shorter list are on the other. Common ones do not count. */
bool function_match_mostly(const struct matched_names *ours, const struct matched_names *theirs);
