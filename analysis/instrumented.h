/* Ties the functions of an instrumentation profile, which has only their names, to those of a binary. */
#pragma once

#include "analysis/binary/survey.h"
#include "common/marks.h"

enum name_match {
	MATCH_NONE,	 /* the binary has no code of its own for it: inlined everywhere, or dropped */
	MATCH_AMBIGUOUS, /* it has, or may have, but nothing tells which */
	MATCH_FOUND,
};

struct instrumented_function {
	const char *name; /* as linked, or "file;name" for a static */
	bool covered;
	enum name_match match; /* set by instrumented_match() */
};

DEFINE_VEC(instrumented_functions, struct instrumented_function)

/*
 * Appends a mark, without times, for each source function that the profile speaks of: MARK_INSTRUMENTATION if it is
 * covered, MARK_ARMED if it is surely uncovered, and else MARK_REFUSED. O(n log n).
 */
void instrumented_match(const struct survey *survey, struct instrumented_functions *functions, struct marks *marks);
