/* What the evidence on a binary rests on, and what it has missed. */
#pragma once

#include "analysis/binary/survey/survey.h"
#include "analysis/coverage/time/gaps.h"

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

/* The figures of one build, or of several together. */
struct observed_sums {
	int64_t from_ns, to_ns; /* both 0 if it was never watched */
	struct watch_time time; /* that counts */
	uint64_t hosts, unwatched_hosts, samples;
};

struct observed_build {
	char *path, *build_id;
	struct observed_sums sums;
};

struct observed_builds {
	VEC_FIELDS(struct observed_build);
};

void observed_builds_clear(struct observed_builds *builds);

/* What a report tells of the evidence: `observed` of docs/reference/coverage.md. */
struct observed {
	struct observed_sums sums;
	int64_t blind_ns[BLIND_CAUSES];
	struct count_restart restart;
	uint64_t starts;
	bool instrumented;		       /* in any of the builds */
	struct strings unwatched;	       /* the first of the hosts that ran it without watching */
	struct strings copy_hosts, copy_paths; /* the first of the copies that ran without probes */
	struct strings caveats;
	struct observed_builds builds; /* those that were followed, the subject first */
};

/* The list is sorted. */
void observed_gather(const struct survey *survey, const struct evidence_list *evidence, const struct watch_gaps *gaps,
		     struct observed *ret, struct grounds *ret_grounds);
void observed_clear(struct observed *observed);
void grounds_clear(struct grounds *grounds);

/* "no_file"; NULL for a state that is not blind. */
const char *blind_cause_name(unsigned cause);
/* How many functions have no DWARF, or 0 if they are no more than the start-up code of any program. */
size_t survey_count_undescribed(const struct survey *survey);
