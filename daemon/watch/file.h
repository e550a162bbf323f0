/* One inode under watch: its probes, the processes that have it loaded, and a guard against its being rewritten. */
#pragma once

#include <signal.h>
#include <sys/stat.h>

#include "collector/probes/presence.h"
#include "collector/probes/probe_set.h"
#include "daemon/watch/budget.h"
#include "daemon/watch/ledger.h"
#include "daemon/watch/plan.h"

/* Tells of a writer who is waiting at a lease. A process that does not expect it ignores it. */
#define LEASE_SIGNAL SIGURG

DEFINE_VEC(probe_addresses, uint64_t)

/* A probe set, and which function each of its positions is. */
struct arming {
	struct probe_set *set;
	struct probe_addresses offsets, vaddrs;
	struct probe_counts charged; /* as of the last charge to the budget */
};

/* Where the keeper thread waits. */
struct doorbell {
	int epoll_fd;
	pid_t thread_id;
};

struct watched_file {
	int fd;
	struct stat status; /* from before it was read */
	struct probe_plan plan;
	struct presence *presence;
	struct arming arming; /* without a set while it is not armed */
	const struct doorbell *doorbell;
	bool leased, being_armed;
	int inotify_fd; /* where no lease is to be had */
	bool spoiled;	/* changed in place: never armed again */

	struct build *build;
	unsigned users; /* the watches that hold it */
};

/* Reads the file in a worker, so it blocks. `fd` is borrowed. -ETXTBSY if the file is being written. */
int watched_file_new(const struct service *service, int fd, const char *path, const struct doorbell *doorbell,
		     int cancel_fd, struct watched_file **ret, struct error *err);
void watched_file_free(struct watched_file *file);
DEFINE_CLEANUP(struct watched_file *, watched_file_free)

static inline bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether it has been written since it was read, or is about to be. */
bool watched_file_changed(const struct watched_file *file);
/* Lets a waiting writer go on. Lift the probes first. */
void watched_file_release(struct watched_file *file);

/* Fills in the functions that are not known to have run. Returns the bytes that their probes cost each process. */
uint64_t watched_file_choose(const struct watched_file *file, const struct ledger *ledger, struct arming *arming);
/* Sets the chosen probes. It is slow, and changes nothing in the file. */
int watched_file_set_probes(const struct watched_file *file, size_t processes, struct arming *arming,
			    struct error *err);
/* Takes the arming over; from now on the file counts as watched. */
void watched_file_install(struct watched_file *file, struct arming *arming);
/* Lifts the probes and adds the last hits to the ledger. */
void watched_file_disarm(struct watched_file *file, struct ledger *ledger);
/* Adds its hits to the ledger. */
void arming_collect(const struct arming *arming, struct ledger *ledger);
void arming_clear(struct arming *arming);

/* Takes in the starts and exits of processes. */
void watched_file_listen(struct watched_file *file, bool exact);
/* Adds what it has cost since the last call. */
void watched_file_charge(struct watched_file *file, struct probe_costs *costs);
