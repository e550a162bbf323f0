/*
 * Checks and a summary that need nothing but counts, so that they suit a profile of any origin.
 * A count may take all 64 bits, and sums take 128, so nothing wraps.
 */
#pragma once

#include "analysis/check/findings.h"

__extension__ typedef unsigned __int128 wide_count;

struct decimal {
	char text[40];
};

struct decimal format_wide(wide_count value);

struct counted_function {
	char *name;   /* owned; NULL for code outside any function */
	size_t first; /* its counts reach from here to the next function's */
};

/* All zeroes is an empty list. */
struct count_list {
	VEC(struct counted_function) functions;
	VEC(uint64_t) counts;
	VEC(uint64_t) addresses; /* one for each count, or none at all */
};

/* Copies the name. The counts added from now on are this function's, and the first is that of its entry. */
void count_list_begin(struct count_list *list, const char *name);
void count_list_add(struct count_list *list, uint64_t count);
void count_list_add_at(struct count_list *list, uint64_t count, uint64_t address);
void count_list_clear(struct count_list *list);

/* absurd-count above `max_count`, and saturated-count from `ceiling` on, where the counts' source stops adding. */
void check_count_limits(const struct count_list *list, uint64_t max_count, uint64_t ceiling, struct findings *findings);
/* dominant-block. */
void check_count_spread(const struct count_list *list, struct findings *findings);

#define SUMMARY_CUTOFFS 16

/* What `llvm-profdata show --detailed-summary` prints. */
struct count_summary {
	size_t functions, blocks;
	wide_count total;
	uint64_t max_function_count, max_internal_count;
	struct count_cutoff {
		uint64_t millionths, blocks, min_count;
	} cutoffs[SUMMARY_CUTOFFS];
};

/* Sorts a copy of the counts. */
struct count_summary count_summary(const struct count_list *list);
