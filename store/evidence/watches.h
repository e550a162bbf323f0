/*
 * What `profctl watch` has asked this database's daemon to follow: an absolute path, the name of a target, or that
 * name, a newline and a path that the target has yielded. All are raw.
 */
#pragma once

#include "common/base/vec.h"
#include "common/model/seen_starts.h"
#include "store/store.h"

void store_add_watch(struct store *store, const char *path, int64_t time_ns);
void store_remove_watch(struct store *store, const char *path);
/* Appends, the oldest first. */
void store_list_watches(struct store *store, struct strings *paths);

/* The files of named services. Those from a merge have only a row of settings, so no daemon arms them. */
#define SQL_TARGET_MEMBERS                                                                                             \
	"SELECT path FROM (SELECT path FROM watch UNION SELECT path FROM watch_setting) "                              \
	"WHERE path GLOB 'unit:*/*' OR path GLOB 'container:*/*' OR path GLOB 'image:*/*'"
/* The raw paths that the target has yielded, here or in a database that was merged. */
struct strings store_list_target_files(struct store *store, const char *target);

struct watch_settings {
	bool unprotected; /* the user accepts that readers of the file may meet its probes */
	char *suspension; /* why the probes stay lifted, or NULL */
	bool lines;	  /* basic blocks are probed too */
};

/* Removing the watch removes these too. The caller frees the suspension that it reads. */
void store_put_watch_settings(struct store *store, const char *path, const struct watch_settings *settings);
struct watch_settings store_read_watch_settings(struct store *store, const char *path);

/* Every watch and every setting, to carry them into another database. */
struct saved_watches {
	struct strings listed, with_settings;
	VEC(struct watch_settings) settings;
};

void store_save_watches(struct store *store, struct saved_watches *saved);
void store_restore_watches(struct store *store, const struct saved_watches *saved);
void saved_watches_clear(struct saved_watches *saved);

struct last_watch {
	int64_t binary_id; /* 0 if there was none */
	bool is_format_1;
};

/* The build whose probes this origin had last at that raw path. */
struct last_watch store_last_watched_at(struct store *store, const char *path, int64_t origin_id);

/* Which running programs were seen from their start, for the next profd of this boot. Replaces all. */
void store_put_seen_starts(struct store *store, const struct start_marks *marks);
void store_read_seen_starts(struct store *store, struct seen_starts *starts);
