/* Judges one binary, from its survey and all the evidence. */
#pragma once

#include "analysis/coverage/verdict.h"

/*
 * Only periods within [since_ns, until_ns] count as watched, and of those only what no gap has voided; 0 leaves an end
 * open. What ever ran stays executed, but see disuse.h. O(n log n) in the pooled marks, the distinct rosters and the
 * periods.
 */
void coverage_judge(const struct survey *survey, const struct evidence_list *evidence, int64_t since_ns,
		    int64_t until_ns, struct coverage *ret);
/* The same, with the gaps of all the builds of the program. */
void coverage_judge_with(const struct survey *survey, const struct evidence_list *evidence,
			 const struct watch_gaps *gaps, struct coverage *ret);
void coverage_clear(struct coverage *coverage);
