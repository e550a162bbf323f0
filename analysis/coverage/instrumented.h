/* Ties the functions of an instrumentation profile, which has only their names, to those of a binary. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "common/model/marks.h"
#include "common/model/roster.h"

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

/* What a profile says of a binary. The roster borrows the sites, so it stays where it is. */
struct instrumented_evidence {
	struct sites sites;   /* the source functions that it speaks of */
	struct roster roster; /* each is armed if it is covered or surely uncovered, and else refused */
	struct marks covered; /* without times */
};

void instrumented_evidence_clear(struct instrumented_evidence *evidence);

/* `ret` is empty. O(n log n). */
void instrumented_match(const struct survey *survey, struct instrumented_functions *functions,
			struct instrumented_evidence *ret);
