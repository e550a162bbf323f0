/*
 * The watches of files in containers. Each is of one path within a target's containers, and holds a file for each image
 * that one of them has. It arms the file in its layer, and so keeps no container's mount busy. Call these with the
 * watch list's turn and the monitor's lock; they let go of the lock while they read or arm.
 */
#pragma once

#include "daemon/watch/targets/scout.h"
#include "daemon/watch/watched_path.h"

struct contained {
	struct monitor *monitor;
	struct watched_paths *watches; /* the list's; ours are those with `contained_in` */
	struct watch_targets *targets;
	struct scout *scout;  /* NULL while no target takes containers */
	struct map taken;     /* what became of each instance */
	struct error problem; /* why there is no scout */
	int64_t next_search_ns;
	bool has_looked;
};

/* Arms the files of new containers, lets their starts go, and ends the watches of targets that are gone. */
void contained_follow(struct contained *contained);
/* After `profctl watch` of a target, whose settings have changed. */
void contained_start(struct contained *contained, const struct watch_target *target, bool rearm, bool resume);
/* Needs no locks. The watches stay in the list. */
void contained_clear(struct contained *contained);
