/* Which functions changed their state of coverage between two selections. */
#pragma once

#include "analysis/diff/diff.h"

/* An `enum coverage_state`, or one of these. */
enum {
	SIDE_NOT_YET_SEEN = COVERAGE_STATES, /* first seen to run after the side's period */
	SIDE_ABSENT,			     /* the side's build has no such function */
	SIDE_STATES,
};

/* One side's verdicts, and the end of its period, or 0. */
struct diff_coverage_side {
	const struct coverage *coverage;
	int64_t until_ns;
};

struct state_change {
	const struct verdict *verdicts[SIDES]; /* NULL where it is absent */
	unsigned states[SIDES];
};

DEFINE_VEC(state_changes, struct state_change)

/* `verdict` may be NULL. */
unsigned diff_side_state(const struct diff_coverage_side *side, const struct verdict *verdict);
/* Those that matter most come first. */
struct state_changes diff_coverage(const struct diff_coverage_side sides[SIDES], bool same_build);
