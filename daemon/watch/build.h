/*
 * One build under watch. It may be several files, as while old processes outlive a deploy of the same code. They are
 * armed and backed off together and share one ledger, so no time counts twice. Call these with the watcher's lock held.
 */
#pragma once

#include <pthread.h>

#include "collector/image.h"
#include "daemon/watch/file.h"

#define FORMER_FILES 8

struct build {
	char *path; /* for the log */
	VEC(struct watched_file *) files;
	struct ledger ledger;
	struct budget budget;
	enum watch_state state;		  /* WATCH_OFF before it is armed and once it has no file left */
	struct error problem;		  /* in the states of back-off */
	bool stopped;			  /* for good, with the daemon: the state stays as it was */
	struct stat former[FORMER_FILES]; /* files let go, whose last samples may be still to come */
	size_t former_count;
};

int build_new(const struct service *service, int64_t binary_id, const char *path, struct build **ret,
	      struct error *err);
void build_free(struct build *build);

/* The build owns its files. */
void build_add_file(struct build *build, struct watched_file *file);
void build_remove_file(struct build *build, struct watched_file *file);

/*
 * Arms each file that is not armed, or backs off. It lets go of `lock` while probes are set, so the caller must keep
 * others from adding or removing files.
 */
void build_arm(struct build *build, pthread_mutex_t *lock);
bool build_wants_retry(const struct build *build);
/* Disarms it and forgets its evidence. */
void build_restart(struct build *build);
/* Ends the watched time and has the probes lifted, without waiting for that. */
void build_begin_stop(struct build *build);
void build_disarm(struct build *build);

/* Quick: notices processes and rewritten files. True if it found such a file. */
bool build_listen(struct build *build);
/* True if its probes were hit since the last call, or it backed off. */
bool build_check_budgets(struct build *build);
/* Brings the ledger up to now. */
void build_account(struct build *build);

void build_note_sampled(struct build *build, const struct image *image);
/* Adds the state and the counts of one of its files. */
void build_describe(const struct build *build, const struct watched_file *file, json_t *row);
