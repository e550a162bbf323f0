/* Sums up the reports on all selected programs: whether there is evidence, what is news, and whether the gate holds. */
#pragma once

#include "analysis/coverage/deadcode/baseline.h"

#define NO_GATE UINT64_MAX

struct review {
	/* The caller sets these. */
	struct deadcode_settings settings;
	struct ignore_list ignore;
	struct baseline baseline;
	bool has_baseline;
	uint64_t gate_bytes;
	char *unmatched;		       /* why the selector matched nothing, or NULL */
	VEC(struct deadcode_report *) reports; /* borrowed, and not yet filled */

	struct code_size dead;
	bool sufficient, gate_holds;
	struct strings missing; /* the baseline's binaries that have dead code and no report */
	struct strings news;
};

/* Fills the reports, and sums them up. */
void review_run(struct review *review);
void review_clear(struct review *review);
