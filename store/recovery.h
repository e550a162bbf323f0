/*
 * What the daemon does about a damaged, emptied or deleted database; see docs/reference/service.md.
 * A file is only ever renamed, and only if it is shown to be a database of ours that this release could have written.
 */
#pragma once

#include "store/store.h"

/* store_open() for the daemon. Reads the whole file, and replaces it if it is damaged. */
int store_open_sound(const char *path, struct store **ret, struct error *err);

/* store_open() for a mode that creates the file. It says so if a daemon's database was there before. */
int store_open_noting_loss(const char *path, enum store_mode mode, struct store **ret, struct error *err);

/* A worker says that it met damage. Any thread. It parses foreign files, so we check before we act. */
void store_suspect(struct store *store);
/* Whether the file is damaged or gone. Reads all of it after store_suspect(). One thread, outside a transaction. */
bool store_is_lost(struct store *store, struct error *why);
/* Whether the write-ahead log was deleted. Readers then miss what is in it, until closing the store saves it. */
bool store_lost_its_log(const struct store *store);
/* Sets a lost database aside and leaves a new one with its watches. `store` cannot write afterwards. */
int store_replace(struct store *store, const struct error *why, struct error *err);
/* A sentence about what lies set aside, or NULL. The caller frees it. */
char *store_describe_set_aside(const struct store *store);
