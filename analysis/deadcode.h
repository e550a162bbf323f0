/*
 * Which of a list of verdicts a dead-code report may show, and whether the evidence is good enough to have one.
 * It knows nothing of where the verdicts come from. O(n log n). docs/deadcode.md describes the fields.
 */
#pragma once

#include "analysis/coverage.h"

struct deadcode_settings {
	int64_t min_watched_ns;
	bool include_unseen;  /* list the weak evidence too */
	bool others;	      /* also name every function that is not listed */
	const char *identity; /* of the build: a function without a name is itself only within it */
};

/* Adds observed, evidence, states, pending, functions, maybe_inlined, silent_files and others to `report`. */
void deadcode_report(const struct coverage *coverage, const struct deadcode_settings *settings, json_t *report);
