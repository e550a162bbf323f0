/*
 * The paths under watch; docs/reference/watch.md tells what that means. A thread follows each path to new builds and
 * ends pauses. Any thread but the collector's may call these, and they may block; the event loop only starts and stops
 * it.
 */
#pragma once

#include "daemon/ingest/writer.h"
#include "daemon/watch/monitor.h"

struct watch_list;

/* It becomes the writer's feed of evidence. */
int watch_list_new(struct monitor_setup setup, struct examiner examiner, struct writer *writer, struct store *store,
		   const struct cache *cache, struct watch_list **ret, struct error *err);
/* Arms a daemon's stored and configured paths, and starts the thread. A path that cannot be armed is no failure. */
int watch_list_start(struct watch_list *watch_list, struct error *err);
/* Lifts every probe for good. The evidence can still be described and stored. Takes NULL. */
void watch_list_stop(struct watch_list *watch_list);
void watch_list_free(struct watch_list *watch_list);

struct watch_request {
	bool rearm, resume, unprotected, lines, no_lines; /* as the flags of `profctl watch` */
};

/* Returns once the file is armed, paused or over a budget, with its `watches` and `warnings` in `result`. `fd` is
 * borrowed. */
int watch_list_add(struct watch_list *watch_list, const char *path, int fd, struct watch_request request,
		   json_t *result, struct error *err);
/* By its path, or else by the file that it leads to; `fd` may be -1. */
int watch_list_remove(struct watch_list *watch_list, const char *path, int fd, json_t *result, struct error *err);

/* The same for a target's name, as in targets/watch_target.h. A file that cannot be armed gives only a warning. */
int watch_list_add_target(struct watch_list *watch_list, const char *name, struct watch_request request, json_t *result,
			  struct error *err);
int watch_list_remove_target(struct watch_list *watch_list, const char *name, json_t *result, struct error *err);
/* An array of their names. */
json_t *watch_list_describe_targets(struct watch_list *watch_list);

/* What adding that path or target would do, as in dry_run.h. */
int watch_list_dry_run(struct watch_list *watch_list, const char *name, int fd, struct watch_request request,
		       json_t *result, struct error *err);

/* Fails if the latest evidence could not be stored. Takes NULL. */
int watch_list_check_stored(struct watch_list *watch_list, struct error *err);
/* An array with a row for each file of each path. */
json_t *watch_list_describe(struct watch_list *watch_list);
