/*
 * A unit, cgroup, process or directory under watch, which yields paths as they appear. Its name is "KIND:VALUE", as in
 * "unit:nginx.service". One thread at a time; finding files reads /proc and directories, and may block.
 */
#pragma once

#include "store/evidence/watches.h"

enum watch_target_kind {
	WATCH_UNIT,
	WATCH_CGROUP,
	WATCH_PID,
	WATCH_DIRECTORY,
	WATCH_CONTAINER,
	WATCH_IMAGE,
	WATCH_TARGET_KINDS
};

struct watch_target {
	enum watch_target_kind kind;
	char *name;
	const char *value;		/* in `name` */
	uint64_t start_ticks;		/* of its process; 0 if that is not known to be the one that was named */
	struct watch_settings settings; /* that its new files get */
	struct strings paths;		/* that it has yielded, and that are watched */
	struct strings contained_paths; /* within its containers; see contained.h */
	size_t mount_length;		/* of the hierarchy, at the start of a cgroup's value */
	int64_t next_search_ns;		/* monotonic */
	bool overflowed;		/* a file was left out for the limit, and that was logged */
};

DEFINE_VEC(watch_targets, struct watch_target *)

static inline bool watch_target_takes_containers(const struct watch_target *target)
{
	return target->kind == WATCH_CGROUP || target->kind == WATCH_CONTAINER || target->kind == WATCH_IMAGE;
}

struct found_files {
	struct strings own;	 /* none of which the target has yet */
	struct strings left_out; /* programs that are the system's, or that we cannot see */
};

void found_files_clear(struct found_files *found);

/* Spells the name in one way, so that names can be compared. */
int watch_target_new(const char *name, struct watch_target **ret, struct error *err);
void watch_target_free(struct watch_target *target);
DEFINE_CLEANUP(struct watch_target *, watch_target_free)

/* Fails if the cgroup, process or directory is not there. A unit may be stopped. */
int watch_target_attach(struct watch_target *target, struct error *err);
/* Also sets the time of the next search. */
struct found_files watch_target_search(struct watch_target *target);
/* Whether the file is no part of the system, or else bears the name of the service, which may be NULL. */
bool path_is_own(const char *path, const char *service);
bool path_is_listed(const struct strings *paths, const char *path);
