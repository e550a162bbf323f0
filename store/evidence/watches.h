/* The paths that `profctl watch` has asked this database's daemon to follow. Paths are raw. */
#pragma once

#include "common/base/vec.h"
#include "common/model/seen_starts.h"
#include "store/store.h"

void store_add_watch(struct store *store, const char *path, int64_t time_ns);
void store_remove_watch(struct store *store, const char *path);
/* Appends, the oldest first. */
void store_list_watches(struct store *store, struct strings *paths);
struct watch_settings {
	bool unprotected; /* the user accepts that readers of the file may meet its probes */
	char *suspension; /* why the probes stay lifted, or NULL */
	bool lines;	  /* basic blocks are probed too */
};

/* Removing the watch removes these too. The caller frees the suspension that it reads. */
void store_put_watch_settings(struct store *store, const char *path, const struct watch_settings *settings);
struct watch_settings store_read_watch_settings(struct store *store, const char *path);

struct last_watch {
	int64_t binary_id; /* 0 if there was none */
	bool is_format_1;
};

/* The build whose probes this origin had last at that raw path. */
struct last_watch store_last_watched_at(struct store *store, const char *path, int64_t origin_id);

/* Which running programs were seen from their start, for the next profd of this boot. Replaces all. */
void store_put_seen_starts(struct store *store, const struct start_marks *marks);
void store_read_seen_starts(struct store *store, struct seen_starts *starts);
