/* Pools records that have all their marks, as the store does with those that it holds. */
#pragma once

#include "common/evidence.h"

static inline const struct marks *pool_roster(struct evidence_list *list, struct marks *roster)
{
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };

	if (!roster->count)
		return NULL;
	marks_encode(roster, &encoded);

	uint64_t key = hash_bytes(encoded.items, encoded.count);
	if (!map_get(&list->rosters, key)) {
		struct marks *kept = xcalloc(1, sizeof(*kept));

		*kept = *roster;
		*roster = (struct marks){ 0 };
		map_put(&list->rosters, key, kept);
	}
	return map_get(&list->rosters, key);
}

static inline struct evidence_list pool_evidence(const struct evidence_list *records)
{
	struct evidence_list list = { 0 };

	vec_each(record, records) {
		struct evidence copy = { record->source, xstrdup(record->host_id), xstrdup(record->host_name),
					 record->time_ns ?: 1 };
		CLEANUP(marks_clear) struct marks roster = { 0 };

		roster_split(&record->marks, &copy.marks, &roster, &copy.armed);
		copy.roster = pool_roster(&list, &roster);
		vec_each(period, &record->periods)
			vec_push(&copy.periods, *period);
		vec_each(path, &record->copies)
			vec_push(&copy.copies, xstrdup(*path));
		evidence_list_add(&list, &copy);
	}
	evidence_list_sort(&list);
	return list;
}
