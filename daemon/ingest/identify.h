/*
 * Finds out which binary a series' image is, reading each version of a file once, in a worker. It stores the binary
 * and its layout, and copies it to the cache once it is well sampled. Writer thread only.
 */
#pragma once

#include "daemon/ingest/examine.h"
#include "store/counts/write.h"

struct identifier;

struct identifier *identifier_new(struct examiner examiner, struct collector *collector, struct store *store,
				  const struct cache *cache);
void identifier_free(struct identifier *identifier);

DEFINE_VEC(bindings, struct binding)

/*
 * Gives a binding for each series, and adds series for the members of archives. Fails only if the database does. A file
 * that cannot be read becomes a binary without names.
 */
int identifier_bind(struct identifier *identifier, struct window *window, struct bindings *ret, struct error *err);
/* Call it after the window is stored, so that no query waits for a copy. */
void identifier_cache(struct identifier *identifier, const struct series *series);
