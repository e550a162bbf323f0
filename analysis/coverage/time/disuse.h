/*
 * Whether a function that has run has provably not run since the time asked for, and is not needed at a start or a
 * stop. docs/reference/coverage.md has the rules.
 */
#pragma once

#include "analysis/coverage/verdict.h"

/* A period, with the start of those that it goes on from. */
struct stretch {
	const struct roster *roster;
	int64_t start_ns, end_ns;
};

struct disuse {
	int64_t since_ns; /* the function must have last run before this; 0 if nothing can be proven */
	const struct map *lost_until;
	struct map rosters;	    /* of the armed periods in the times asked for */
	VEC(struct stretch) starts; /* for each host of those, the last in which a process started */
};

/* The list is sorted, and borrowed by the result. */
struct disuse disuse_of(const struct evidence_list *evidence, const struct watch_gaps *gaps);
void disuse_clear(struct disuse *disuse);
/* Of one of the function's entries. */
bool disuse_holds(const struct disuse *disuse, const struct verdict *verdict, uint64_t vaddr);
