/*
 * Which of a list of verdicts a dead-code report may show, and whether the evidence is good enough to have one.
 * It knows nothing of where the verdicts come from. O(n log n). docs/reference/deadcode.md describes the fields.
 */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"

struct deadcode_settings {
	int64_t min_watched_ns;
	bool include_unseen; /* list the weak evidence too */
	bool others;	     /* also name every function that is not listed */
};

struct deadcode_subject {
	const struct coverage *coverage;
	const struct source_use *uses; /* by verdict */
	const char *identity;	       /* of the build: a function without a name is itself only within it */
};

/* Whether the report lists it unless another program uses its source. */
bool deadcode_would_list(const struct verdict *verdict, const struct deadcode_settings *settings);
/* Adds observed, evidence, states, pending, silent_files and the lists of functions to `report`. */
void deadcode_report(const struct deadcode_subject *subject, const struct deadcode_settings *settings, json_t *report);
