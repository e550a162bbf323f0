/*
 * Keeps the database and the cached binaries within the retention and the size cap; docs/reference/database.md has the
 * rules. The writer does it, in short transactions between which it stores windows.
 */
#pragma once

#include "daemon/config.h"
#include "daemon/ingest/cache.h"
#include "store/retention/ages.h"

struct upkeep {
	struct store *store;
	const struct cache *cache;
	const struct live_config *config;
	bool deletes; /* only a daemon does; a recording keeps all */
};

/* Advances the age clock, and logs a leap of the wall clock. Any thread, outside a transaction. */
struct store_time upkeep_now(struct store *store);

/* Called between two transactions. Returns false to end the pass early. */
typedef bool upkeep_pause_fn(void *context);
/* Writer thread. Update the evidence first: counts that are not evidence yet stay as they are. `pause` may be NULL. */
int upkeep_run(const struct upkeep *upkeep, struct store_time now, upkeep_pause_fn *pause, void *context,
	       struct error *err);

/*
 * Writer thread, for a full disk: empties the log, halves the cache and rolls up early. It drops no counts, because
 * whatever filled the disk would take that room too. Returns true if the files have become smaller.
 */
bool upkeep_make_room(const struct upkeep *upkeep, struct store_time now);

/* Whether the size cap may soon make a pass roll up or drop counts before their time. */
bool upkeep_nears_cap(const struct upkeep *upkeep);

/* Adds `disk`, for `profctl status`. */
void upkeep_describe(const struct upkeep *upkeep, json_t *object);
