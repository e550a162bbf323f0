/* Has a worker read a file, the kernel's symbols or the vDSO, and checks what it says. Waits for it. */
#pragma once

#include "collector/live/collector.h"
#include "common/model/identify.h"
#include "common/model/profile.h"
#include "common/model/window/members.h"
#include "daemon/config.h"
#include "daemon/ingest/cache.h"
#include "daemon/worker.h"

struct examiner {
	struct worker_setup worker;
	const struct live_config *config; /* for the debug directories */
};

/* Where the files were that describe a binary. Each is NULL if none was used. */
struct debug_paths {
	char *debug, *common;
};

void debug_paths_clear(struct debug_paths *paths);

struct file_findings {
	char *identity; /* set by findings_store() */
	char *build_id;
	char *code_hash; /* NULL if it is no ELF file */
	enum name_source names;
	struct members members; /* if it is a zip archive instead */
	int64_t owner_uid;
	struct bytes layout; /* encoded; empty if there are no names to be had */
	struct debug_paths debug_paths;
};

void file_findings_clear(struct file_findings *findings);

/* `path` and `pid` tell where to look for a debug file: as that process sees the path, then as we do. */
int examine_file(const struct examiner *examiner, int fd, const char *path, int32_t pid, struct file_findings *ret,
		 struct error *err);
/* The same for a member of the archive `fd`, or with NULL for the file itself. */
int examine_member(const struct examiner *examiner, int fd, const struct member *member, const char *path, int32_t pid,
		   struct file_findings *ret, struct error *err);
int examine_vdso(const struct examiner *examiner, struct file_findings *ret, struct error *err);
/* Fills in the identity even when it fails to get the names. */
int examine_kernel(const struct examiner *examiner, struct collector *collector, struct file_findings *ret,
		   struct error *err);

/* Any other request about the file, which is the request's first descriptor. The worker gets the same debug files. */
int examine_ask(const struct examiner *examiner, const char *path, struct worker_request request, json_t **ret,
		struct error *err);

/* Stores the binary and offers its layout. Returns its id, or -errno. */
int64_t findings_store(struct store *store, const struct cache *cache, struct file_findings *findings,
		       enum binary_kind kind, const char *path, bool *ret_names_stored, struct error *err);
/* store_names_belong_to() in a transaction of its own. False if that fails. */
bool names_are_from_user(struct store *store, const char *identity, uid_t uid);
/*
 * Copies a file and its debug files, if any, to the cache. It does nothing unless the stored names are still those of
 * the file's owner.
 */
int examine_cache_file(struct store *store, const struct cache *cache, int fd, const char *identity,
		       const struct debug_paths *paths, struct error *err);
