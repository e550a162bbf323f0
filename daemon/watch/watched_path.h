/*
 * One watched path and the files that it has led to. One thread at a time may change watches, with the monitor's lock
 * held; the calls that take the monitor let go of it while they read or arm a file.
 */
#pragma once

#include "collector/probes/guard/gate.h"
#include "daemon/watch/monitor.h"
#include "daemon/watch/route.h"
#include "store/evidence/watches.h"

/* A target's paths in containers are stored as its name, a newline, this and the path. */
#define CONTAINED_MARK ':'

struct watched_path {
	char *path;
	char *contained_in;		  /* the target in whose containers the path is, or NULL */
	bool follows;			  /* the path leads to the file for us too */
	VEC(struct watched_file *) files; /* the current one, and those it replaced while they are loaded */
	struct watched_file *current;	  /* or NULL */
	struct route route;
	struct watch_settings settings;
	bool lines_by_config;	/* apart from the settings, which are stored */
	bool trusted;		/* as in a watched file, for the next that is read */
	struct last_watch last; /* of the path, until its first file is armed */
	bool named;		/* by the user, and not only yielded by a target */
	bool resumed;		/* from an earlier daemon */
	bool unguarded;		/* a new file that is there now could be started unnoticed */
	int64_t added_ns;	/* wall time */

	/* The file that the path led to when it was last followed, and the wall time before that, if it was armed. */
	struct stat followed;
	int64_t followed_ns;

	/* While the path leads to nothing that can be watched. */
	struct error problem;
	int64_t retry_ns;
	struct account *gap; /* counts that time as blind; NULL while there is none */
};

DEFINE_VEC(watched_paths, struct watched_path *)

/* Lifts the probes of the files that no other watch holds. */
void watched_path_free(struct monitor *monitor, struct watched_path *watch);
/* Makes this file the current one, and arms it. `fd` is borrowed. */
int watched_path_point_at(struct monitor *monitor, struct watched_path *watch, int fd, bool rearm, struct error *err);
/* Follows the path, and if it leads to another file now, makes that the current one. */
void watched_path_follow(struct monitor *monitor, struct watched_path *watch);
/* Arms the started files that are other releases of the path, as when a deploy runs one before it is current. */
void watched_path_adopt(struct monitor *monitor, struct watched_path *watch, const struct file_states *started);
/* The path leads to that file, which cannot be watched. The time is blind until another is made the current one. */
void watched_path_note_problem(struct monitor *monitor, struct watched_path *watch, const struct stat *status,
			       const struct error *problem);
/* The name under which its settings are stored. The caller frees it. */
char *watched_path_stored_name(const struct watched_path *watch);
/* Suspends it if the probes of one of its files may have harmed a process. */
void watched_path_check_harm(struct monitor *monitor, struct watched_path *watch);
/* Lets go of files that were rewritten, or that were replaced and are loaded nowhere. */
void watched_path_drop_unneeded(struct monitor *monitor, struct watched_path *watch);
/* Brings its blind time up to now. */
void watched_path_account(struct watched_path *watch);
bool watched_path_is_of_library(const struct watched_path *watch);
/* Appends a row for each file, the current one first. */
void watched_path_describe(const struct watched_path *watch, json_t *rows);
