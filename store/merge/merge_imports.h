/*
 * One recording may have been imported on several hosts, of which only some had its binaries. Its counts then arrive
 * under a provisional identity as well as the real one.
 */
#pragma once

#include "store/store.h"

/* Keeps such counts once, and gives provisional binaries to the files with their build-ids. */
void store_reconcile_imports(struct store *store);
