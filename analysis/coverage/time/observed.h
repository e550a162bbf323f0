/* What the evidence on a binary rests on, and what it has missed. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "analysis/coverage/time/gaps.h"
#include "common/base/wire/json.h"

/* What decides whether there is enough evidence. */
struct grounds {
	struct watch_time time; /* that counts */
	bool watched;		/* by probes, at any time */
	bool instrumented;
	bool awaits_start; /* processes ran whose start was not seen */
	bool lost_time;	   /* the count restarted after some time had been watched */
	char *restart;	   /* sentences on when and why it did, and what to do; or NULL */
	char *unreadable;  /* a sentence on another build that rules out verdicts on source; or NULL */
};

void grounds_clear(struct grounds *grounds);

/* A new object: `observed` of docs/reference/coverage.md. The list is sorted. */
json_t *observed_describe(const struct survey *survey, const struct evidence_list *evidence,
			  const struct watch_gaps *gaps, struct grounds *ret_grounds);
/* How many functions have no DWARF, or 0 if they are no more than the start-up code of any program. */
size_t survey_count_undescribed(const struct survey *survey);
