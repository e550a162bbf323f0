/* What is known of whether a function, a block or a line has run. */
#pragma once

enum coverage_state {
	COVERAGE_EXECUTED,
	COVERAGE_NEVER_ENTERED,
	COVERAGE_INLINED,
	COVERAGE_UNSEEN,
	COVERAGE_UNWATCHABLE,
	COVERAGE_STATES,
};
