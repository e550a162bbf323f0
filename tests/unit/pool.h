/* Builds evidence by hand, and pools it as the store does with the records that it holds. */
#pragma once

#include "common/model/evidence.h"

/* A letter for each site: r is refused, a space has no probe, and any other is armed. `owner` keeps the roster. */
static inline const struct roster *pool_roster(struct evidence_list *owner, uint64_t first_vaddr, const char *letters)
{
	struct sites *sites = xcalloc(1, sizeof(*sites));
	struct roster *roster = xcalloc(1, sizeof(*roster));

	for (size_t i = 0; letters[i]; i++)
		vec_push(sites, { first_vaddr + 0x10 * i, first_vaddr + 0x10 * i, SITE_ENTRY });
	*roster = roster_over(sites);
	for (size_t i = 0; letters[i]; i++)
		if (letters[i] != ' ')
			bitmap_set(letters[i] == 'r' ? &roster->refused : &roster->armed, i);
	map_put(&owner->site_tables, (uintptr_t)sites, sites);
	map_put(&owner->rosters, (uintptr_t)roster, roster);
	return roster;
}

/* The result borrows the rosters of `records`. */
static inline struct evidence_list pool_evidence(const struct evidence_list *records)
{
	struct evidence_list list = { 0 };

	vec_each(record, records) {
		struct evidence copy = { record->source, xstrdup(record->host_id), xstrdup(record->host_name),
					 record->time_ns };

		vec_each(mark, &record->marks) {
			vec_push(&copy.marks, *mark);
			if (record->source == EVIDENCE_SAMPLES)
				copy.time_ns = MAX(copy.time_ns, mark->last_ns);
		}
		vec_each(period, &record->periods)
			vec_push(&copy.periods, *period);
		vec_each(path, &record->copies)
			vec_push(&copy.copies, xstrdup(*path));
		evidence_list_add(&list, &copy);
	}
	evidence_list_sort(&list);
	return list;
}
