/* The paths that `profctl watch` has asked this database's daemon to follow. Paths are raw. */
#pragma once

#include "common/vec.h"
#include "daemon/store/store.h"

void store_add_watch(struct store *store, const char *path, int64_t time_ns);
void store_remove_watch(struct store *store, const char *path);
/* Appends, the oldest first. */
void store_list_watches(struct store *store, struct strings *paths);
