/*
 * One watched path and the files that it has led to. One thread at a time may change watches, with the keeper's lock
 * held; the calls that take the keeper let go of it while they read or arm a file.
 */
#pragma once

#include "daemon/watch/keeper.h"

/* How often paths are followed: after something has happened, and once all has long been quiet. */
#define FOLLOW_NS (500 * NS_PER_MS)
#define IDLE_FOLLOW_NS (5 * NS_PER_SECOND)

struct watch {
	char *path;
	bool follows;			  /* the path leads to the file for us too */
	VEC(struct watched_file *) files; /* the current one, and those it replaced while they are loaded */
	struct watched_file *current;	  /* or NULL */

	/* While the path leads to nothing that can be watched. */
	struct error problem;
	struct stat tried;
	int64_t retry_ns;
};

/* Lifts the probes of the files that no other watch holds. */
void watch_free(struct watch *watch);
/* Makes this file the current one, and arms it. `fd` is borrowed. */
int watch_point_at(struct keeper *keeper, struct watch *watch, int fd, bool rearm, struct error *err);
/* Does so with the file that the path leads to now, if that is another. */
void watch_follow(struct keeper *keeper, struct watch *watch);
/* Lets go of files that were rewritten, or that were replaced and are loaded nowhere. */
void watch_drop_unneeded(struct watch *watch);
/* Appends a row for each file, the current one first. */
void watch_describe(const struct watch *watch, json_t *rows);
