/*
 * When a program may have run unseen on the hosts that watch it, and from which moment its watched time counts.
 * docs/reference/coverage.md has the rules. O(n log n) in the periods and records.
 */
#pragma once

#include "analysis/coverage/time/periods.h"

/* A blind `enum watch_state`, or one of these. */
enum {
	BLIND_DOWN = WATCH_STATES, /* a hole that no marker explains */
	BLIND_UNWATCHED_BUILD,
	BLIND_CAUSES,
};

/* Why the time before some moment does not count. */
struct count_restart {
	int64_t time_ns; /* 0 if all of it counts */
	unsigned cause;
	char *host;	/* inert */
	char *path;	/* inert: the unwatched copy or build, or NULL */
	uint32_t build; /* of an unwatched build */
};

struct watch_gaps {
	struct time_span asked, counted;
	int64_t blind_ns[BLIND_CAUSES]; /* within the times asked for, summed over hosts */
	struct count_restart restart;
	struct count_restart limiting; /* the restart, on whichever host, that sets the limit of `counted` */
};

/* The list is sorted, and may have several builds of one program. */
struct watch_gaps watch_gaps_of(const struct evidence_list *evidence, struct time_span asked);
void watch_gaps_clear(struct watch_gaps *gaps);

/*
 * Whether the mark is of a probe that was lost in the time that counts, or after it if no end was asked for. The times
 * of marks are rounded down to the millisecond.
 */
static inline bool loss_counts(const struct mark *mark, const struct watch_gaps *gaps)
{
	return !(mark->kinds & MARK_RAN) && mark->kinds & MARK_LOST &&
	       MAX(mark->first_ns, mark->last_ns) > gaps->counted.since_ns - NS_PER_MS &&
	       (!gaps->asked.until_ns || mark->first_ns < gaps->asked.until_ns);
}
