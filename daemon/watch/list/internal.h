/* What the files that implement watch_list.h share. docs/internals/watching.md has the order of the locks. */
#pragma once

#include "daemon/ingest/writer.h"
#include "daemon/watch/targets/contained.h"

#define MAX_WATCHES 256
/* The least time between two rounds, however busy a watched directory is. */
#define MIN_PAUSE_MS 5

/* Watches, and which files there are, change only under both `turn` and the monitor's lock, taken in that order. */
struct watch_list {
	struct writer *writer;
	struct store *store;
	struct monitor monitor;
	pthread_mutex_t turn; /* held through the slow work of reading and arming */
	struct watched_paths watches;
	struct watch_targets targets;
	struct contained contained;
	int64_t routed_ns;
	pthread_t follower;
	bool following;
	unsigned quiet_flushes; /* writer thread only */
};

static inline void lock(struct watch_list *watch_list)
{
	pthread_mutex_lock(&watch_list->monitor.lock);
}

static inline void unlock(struct watch_list *watch_list)
{
	pthread_mutex_unlock(&watch_list->monitor.lock);
}

static inline struct lookout *lookout_of(struct watch_list *watch_list)
{
	return &watch_list->monitor.context.lookout;
}

static inline void take_turn(struct watch_list *watch_list)
{
	pthread_mutex_lock(&watch_list->turn);
	lock(watch_list);
}

static inline void end_turn(struct watch_list *watch_list)
{
	unlock(watch_list);
	pthread_mutex_unlock(&watch_list->turn);
}

/* members.c */
struct watched_path *list_find_watch(const struct watch_list *watch_list, const char *path);
/* A failure is ignored here, as storing will then fail too and report it. */
struct last_watch list_find_last_watch(const struct watch_list *watch_list, const char *path);
struct watched_path *list_add_watch(struct watch_list *watch_list, const char *path, struct last_watch last);
void list_remove_watch(struct watch_list *watch_list, struct watched_path *watch);
void list_note(struct watch_list *watch_list, const char *name, enum watch_change_kind kind,
	       const struct watch_settings *settings);
struct watch_target *list_find_target(const struct watch_list *watch_list, const char *name);
struct watch_target *list_find_owner(const struct watch_list *watch_list, const char *path);
void list_drop_member(struct watch_list *watch_list, struct watch_target *target, size_t position);
/* With the settings that it had under an earlier daemon, if any. Lets go of the lock while it reads. */
struct watched_path *list_restore_watch(struct watch_list *watch_list, const char *path);
/* Lists the target's new files, without arming them. `warnings` may be NULL. Returns whether there were any. */
bool list_search_target(struct watch_list *watch_list, struct watch_target *target, json_t *warnings);

/* follower.c */
/* Lets go of the lock while it reads directories. */
void list_guard_route(struct watch_list *watch_list, struct watched_path *watch);
void list_release_starts(struct watch_list *watch_list, struct tickets tickets);
/* The directories are guarded before the path is looked at, so that no deploy between the two is missed. */
void list_follow_all(struct watch_list *watch_list, bool reroute);
void *list_follower_main(void *context);
