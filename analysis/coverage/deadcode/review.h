/* Sums up the reports on all selected programs: whether there is evidence, what is news, and whether the gate holds. */
#pragma once

#include "analysis/coverage/deadcode/baseline.h"

#define NO_GATE UINT64_MAX

struct blind_gate {
	const char *text; /* as it was given, or NULL for no gate */
	int64_t ns;	  /* below 0 for a share */
	uint64_t ppm;
};

struct review {
	/* The caller sets these. */
	struct deadcode_settings settings;
	struct ignore_list ignore;
	struct baseline baseline;
	bool has_baseline;
	uint64_t gate_bytes;
	bool gates_new;
	struct blind_gate blind_gate;
	bool names_changes;		       /* in the news, since the reader will not see the report */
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
/* Adds sentences on how far the report can be trusted. */
void review_tell_trust(const struct deadcode_report *report, struct strings *sentences);

static inline bool review_has_gate(const struct review *review)
{
	return review->gate_bytes != NO_GATE || review->gates_new || review->blind_gate.text;
}
