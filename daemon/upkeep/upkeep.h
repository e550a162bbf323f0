/*
 * Keeps the database and the cached binaries within the retention and the size cap; docs/reference/database.md has the
 * rules. The writer does it, in short transactions between which it stores windows. Only the daemon role deletes
 * anything.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/service.h"
#include "store/retention/ages.h"

/* Advances the age clock, and logs a leap of the wall clock. Any thread, outside a transaction. */
struct store_time upkeep_now(const struct service *service);

/* Update the evidence first: counts that are not evidence yet stay as they are. Ends early once *stop, which may be
 * NULL, is set. */
int upkeep_run(const struct service *service, struct store_time now, const atomic_bool *stop, struct error *err);

/*
 * Writer thread, for a full disk: empties the log, halves the cache and rolls up early. It drops no counts, because
 * whatever filled the disk would take that room too. Returns true if the files have become smaller.
 */
bool upkeep_make_room(const struct service *service, struct store_time now);

/* Whether the size cap may soon make a pass roll up or drop counts before their time. */
bool upkeep_nears_cap(const struct service *service);

/* Adds `disk`, for `profctl status`. */
void upkeep_describe(const struct service *service, json_t *object);
