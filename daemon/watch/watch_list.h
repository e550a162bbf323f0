/*
 * The paths under watch; docs/watch.md tells what that means. A thread follows each path to new builds and ends pauses.
 * Any thread but the collector's may call these, and they may block; the event loop only starts and stops it.
 */
#pragma once

#include "daemon/service.h"

struct unstored;

int watcher_new(const struct service *service, struct watcher **ret, struct error *err);
/* Arms a daemon's stored and configured paths, and starts the thread. A path that cannot be armed is no failure. */
int watcher_start(struct watcher *watcher, struct error *err);
/* Lifts every probe for good. The evidence can still be described and stored. Takes NULL. */
void watcher_stop(struct watcher *watcher);
void watcher_free(struct watcher *watcher);

struct watch_request {
	bool rearm, resume, unprotected; /* as the flags of `profctl watch` */
};

/* Returns once the file is armed, paused or over a budget, with its `watches` and `warnings` in `result`. `fd` is
 * borrowed. */
int watcher_add(struct watcher *watcher, const char *path, int fd, struct watch_request request, json_t *result,
		struct error *err);
/* By its path, or else by the file that it leads to; `fd` may be -1. */
int watcher_remove(struct watcher *watcher, const char *path, int fd, json_t *result, struct error *err);

/* Writer thread, after each window. With `all`, it stores even mere watched time, up to now. */
void watcher_store(struct watcher *watcher, bool all);
/* Writer thread, once nobody waits for it. */
void watcher_fill_cache(struct watcher *watcher);
/* Writer thread. Adds the builds with findings that could not be stored. */
void watcher_list_unstored(struct watcher *watcher, struct unstored *unstored);
/* Fails if the latest evidence could not be stored. Takes NULL. */
int watcher_check_stored(struct watcher *watcher, struct error *err);
/* An array with a row for each file of each path. */
json_t *watcher_describe(struct watcher *watcher);
