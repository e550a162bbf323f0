/*
 * Copies of the binaries that matter and of their debug files, for the commands that need code after a redeploy.
 * A private directory beside the database, with a size cap; what was least recently used goes first. A copy's mode
 * tells whether every user could read the original. Any thread.
 */
#pragma once

#include "common/base/io.h"
#include "common/base/wire/json.h"
#include "common/model/identify.h"

struct cache {
	char *directory;
	uint64_t max_bytes;
};

/* For a worker_request whose context is the cache: provides a cached binary and its debug files. */
void cache_provide(void *cache, const json_t *want, struct fd_list *files);
/* 0 if there is no such copy. It does not count as a use. */
uint64_t cache_size_of(const struct cache *cache, const char *identity, enum cache_part part);
/*
 * Appends the binary and its debug files, or with "any_part" whichever are there. With `only_public`, only copies of
 * files that every user could read.
 */
void cache_open_copies(const struct cache *cache, const json_t *want, bool only_public, struct fd_list *files);
/* Copies by reflink where the file system can. Keeps the copy only if the file did not change meanwhile. */
int cache_add(const struct cache *cache, const char *identity, enum cache_part part, int fd, struct error *err);
/* Closes the copy to other users, unless every user can read that file of the build. */
void cache_restrict(const struct cache *cache, const char *identity, int fd);
void cache_remove(const struct cache *cache, const char *identity);
/* Removes files until `room` more bytes fit. Returns the bytes in use. */
uint64_t cache_trim(const struct cache *cache, uint64_t room);
