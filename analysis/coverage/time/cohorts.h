/* The watched time of a build, by what was armed in it. */
#pragma once

#include "analysis/coverage/time/periods.h"

/* The periods of one source that share a roster. */
struct cohort {
	const struct roster *roster;
	enum evidence_source source;
	struct watch_periods loaded; /* those with time that counts */
	struct watch_time time;
};

struct cohorts {
	VEC_FIELDS(struct cohort);
};

struct cohorts cohorts_of(const struct evidence_list *evidence, struct time_span span);
void cohorts_clear(struct cohorts *cohorts);

/* The watched time in the cohorts that show that some code was not entered. */
struct proof {
	int64_t longest_ns, summed_ns;
	uint64_t runs;
};

static inline void proof_add(struct proof *proof, const struct cohort *cohort)
{
	proof->longest_ns = MAX(proof->longest_ns, cohort->time.calendar_ns);
	proof->summed_ns = time_add(proof->summed_ns, cohort->time.summed_ns);
	proof->runs = count_add(proof->runs, cohort->time.runs);
}

/* The larger of two lower bounds: its best cohort's time, and all watched time less what it missed on any host. */
static inline int64_t proof_calendar_ns(struct proof proof, struct watch_time all)
{
	return MIN(MAX(proof.longest_ns, all.calendar_ns - (all.summed_ns - proof.summed_ns)), all.calendar_ns);
}
