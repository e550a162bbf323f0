/* Checks of a profile, by link-time address, that need only the stored layout and not the binary's file. */
#pragma once

#include "analysis/binary/layout.h"
#include "analysis/check/counts.h"

/* Appends one kind's counts, each under the function that holds its address. */
void count_list_add_counts(struct count_list *list, const struct layout *layout, const struct counts *counts);
/* Every address that the profile names, as `from`, with the sum of the counts that name it. */
struct counts profile_addresses(const struct profile *profile);

/* The counts that break one rule, and the largest of them. */
struct offences {
	double checked, broken;
	struct count worst;
};

static inline void offences_add(struct offences *offences, const struct count *count, bool broken)
{
	offences->checked += (double)count->count;
	if (!broken)
		return;
	offences->broken += (double)count->count;
	if (count->count > offences->worst.count)
		offences->worst = *count;
}

/*
 * "N% of `what`", if there are any. Real hardware reports a few addresses that never ran, so the severity goes by their
 * share. The evidence is the worst one, a range if it has a `to`.
 */
void offences_report(const struct offences *offences, enum finding_id id, const char *what, const struct layout *layout,
		     struct findings *findings);
/* finding_set_place() with the function that holds the address. */
void finding_locate(struct finding *finding, const struct layout *layout, uint64_t vaddr);

/* outside-code. `addresses` is from profile_addresses(). */
void check_addresses(const struct layout *layout, const struct counts *addresses, struct findings *findings);
/* absurd-count, saturated-count and totals-mismatch. `totals` has what was stored beside the counts of each kind. */
void check_stored_counts(const struct layout *layout, const struct profile *profile, const uint64_t *totals,
			 uint64_t max_count, struct findings *findings);
