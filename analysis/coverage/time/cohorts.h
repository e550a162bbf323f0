/* The watched time of a build, by what was armed in it. */
#pragma once

#include "analysis/coverage/time/periods.h"

/*
 * A share is armed in a random sample of the time. A task that recurs at some interval escapes a sample of five times
 * that interval with a chance of at most e^-5, which is under 1%.
 */
#define SHARE_DISCOUNT 5

/* The periods of one source that share a roster. */
struct cohort {
	const struct roster *roster;
	enum evidence_source source;
	bool is_partial; /* a share, or a time before one, which may recur at the same hours after each deploy */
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
	int64_t partial_ns;   /* part of the sum, and never of the longest */
	int64_t in_shares_ns; /* part of that */
};

static inline void proof_add(struct proof *proof, const struct cohort *cohort)
{
	proof->in_shares_ns = time_add(proof->in_shares_ns, cohort->time.in_shares_ns);
	if (cohort->is_partial)
		proof->partial_ns = time_add(proof->partial_ns, cohort->time.summed_ns);
	else
		proof->longest_ns = MAX(proof->longest_ns, cohort->time.calendar_ns);
	proof->summed_ns = time_add(proof->summed_ns, cohort->time.summed_ns);
	proof->runs = count_add(proof->runs, cohort->time.runs);
}

static inline int64_t time_scaled(int64_t time_ns, int64_t part, int64_t whole)
{
	return (int64_t)((__int128)time_ns * MIN(part, whole) / MAX(whole, 1));
}

/*
 * The largest of three lower bounds: its best cohort's time, all watched time less what it missed on any host, and what
 * its shares are worth. Those go by its part of all shares, since a rare task may run only where and when there are
 * any.
 */
static inline int64_t proof_calendar_ns(struct proof proof, struct watch_time all)
{
	const int64_t whole_ns = all.calendar_ns - (all.summed_ns - (proof.summed_ns - proof.partial_ns));
	const int64_t drawn_ns = time_scaled(all.calendar_ns, proof.in_shares_ns, all.in_shares_ns);
	const int64_t armed_ns = time_scaled(all.calendar_ns, proof.summed_ns, all.summed_ns);
	/* No time at all would mean that it was not watched. */
	const int64_t shares_ns = MAX(MIN(drawn_ns, armed_ns) / SHARE_DISCOUNT, proof.partial_ns > 0);
	const int64_t unbroken_ns = MAX(proof.longest_ns, whole_ns);

	return MIN(MAX(unbroken_ns, shares_ns), all.calendar_ns);
}
