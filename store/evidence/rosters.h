/* Rosters and site tables, each stored once under a hash of its contents. */
#pragma once

#include "common/model/evidence.h"
#include "store/store.h"

/* Each returns the id of the row, which it makes if there is none. */
int64_t store_add_roster(struct store *store, const struct roster *roster);
int64_t store_add_encoded_sites(struct store *store, struct cursor sites);
int64_t store_add_encoded_roster(struct store *store, int64_t sites_id, struct cursor armed, struct cursor refused);

/* The list owns it, and reads it only once. NULL after a failure. */
const struct roster *store_pool_roster(struct store *store, int64_t roster_id, struct evidence_list *list);

/* With the site tables that only they used. Returns whether there were any. */
bool store_drop_unused_rosters(struct store *store);
