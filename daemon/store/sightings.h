/* The stored counts as evidence: those that no record of evidence has taken in yet. */
#pragma once

#include "common/cursor.h"
#include "common/json.h"
#include "common/profile.h"
#include "daemon/store/store.h"

/* A chunk, and the window in which its addresses were seen. */
struct sighting {
	int64_t origin_id;
	const char *host_id, *host_name;
	int64_t start_ns, end_ns;
	enum count_kind kind;
	struct cursor chunk;
};

/* By origin. `visit` returns false if the chunk is damaged. What it is given lasts until it returns. */
void store_walk_sightings(struct store *store, int64_t binary_id, const char *host,
			  bool (*visit)(void *context, const struct sighting *sighting), void *context);
/* The ids of the identified files that have such counts, as a JSON array. */
json_t *store_sighted_binaries(struct store *store);
/* The end of the origin's first window that has counts which are not evidence yet, or INT64_MAX. */
int64_t store_undistilled_ns(struct store *store, int64_t origin_id);
