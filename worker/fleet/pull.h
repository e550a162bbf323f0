/* Turns a server's replies (common/fleet/pulled.h) into a database. */
#pragma once

#include "common/base/cursor.h"
#include "store/store.h"

/* `store` is empty, and inside a transaction. Counts in *left_out the watches whose rosters the server lacks. */
int pull_read_replies(struct store *store, struct cursor replies, size_t *left_out, struct error *err);
