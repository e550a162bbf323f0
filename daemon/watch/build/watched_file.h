/* One inode under watch: its probes, the processes that have it loaded, and the protection of its readers. */
#pragma once

#include <sys/stat.h>

#include "collector/probes/footprint.h"
#include "collector/probes/proof/presence.h"
#include "daemon/file_status.h"
#include "daemon/watch/build/budget.h"
#include "daemon/watch/build/ledger.h"
#include "daemon/watch/build/plan.h"
#include "daemon/watch/build/protection.h"
#include "daemon/watch/build/share.h"
#include "daemon/watch/mappings.h"

/* What all watched files share. */
struct file_context {
	struct planner planner;
	int epoll_fd;		/* where the monitor thread waits */
	struct lookout lookout; /* for the one thread that may change watches */
	int cancel_fd;		/* ends a worker that is reading a file */
	struct mappings mappings;
	struct holder_context holders; /* under the monitor's lock */
};

struct watched_file {
	struct file_context *context;
	int fd;
	struct file_id id;
	struct stat status; /* from before it was read */
	struct probe_plan plan;
	struct presence *presence;
	struct share share;	       /* that its probes are of */
	struct probe_set *set;	       /* NULL while it is not armed */
	struct probe_counts charged;   /* as of the last charge to the budget */
	struct probe_cursor collected; /* into the ledger */
	struct footprint footprint;
	struct file_round {
		struct probe_set
			*set; /* on the entries that had run; NULL if there is none, and always while not armed */
		struct probe_counts charged;
		struct probe_cursor collected;
		uint64_t bytes; /* in each process */
	} round;
	int64_t deployed_ns; /* until it is first armed: the wall time from which a start would be missed, or 0 */
	struct protection protection;
	bool being_armed;
	bool trusted; /* the user has said to watch it, whatever its processes have done to their code */
	bool spoiled; /* changed in place: never armed again */

	struct watched_build *build;
	int64_t needed_ns; /* monotonic: it is kept until then, though no process has it */
	unsigned users;	   /* the watches that hold it */
};

bool file_is_open_for_writing(int fd);
/* Blocks while a worker reads the file: call it without the lock. Borrows `fd`. -ETXTBSY if it is being written. */
int watched_file_new(struct file_context *context, int fd, const char *path, bool unprotected, bool lines,
		     struct watched_file **ret, struct error *err);
void watched_file_free(struct watched_file *file);
DEFINE_CLEANUP(struct watched_file *, watched_file_free)

/* Whether it has been written since it was read. */
bool watched_file_changed(const struct watched_file *file);

/* After a scan: the PID of a process that probes would harm, or -1. */
int32_t watched_file_find_reader(struct watched_file *file);
/* Takes a process that a debugger has attached to for a reader: the debugger may have its symbols from a copy. */
void watched_file_note_debuggers(struct watched_file *file);
/* After a scan: the PID of a process that has replaced code which would get a probe, or 0. */
int32_t watched_file_find_mover(const struct watched_file *file);

/* The processes that have it loaded. */
size_t watched_file_processes(const struct watched_file *file);
/* Appends the sites that are dormant or not known to have run, or for a round the entries that have run. Returns the
 * bytes that their probes cost each process. */
uint64_t watched_file_choose(const struct watched_file *file, const struct ledger *ledger, bool for_round,
			     struct probe_places *sites);
/* It is slow, and changes nothing in the file. */
int watched_file_set_probes(const struct watched_file *file, const struct probe_places *sites, size_t processes,
			    struct probe_set **ret, struct error *err);
/* Takes the set over; from now on the file counts as watched. True if a start was missed while a reader had it. */
bool watched_file_install(struct watched_file *file, struct probe_set *set);
/*
 * A function that a process entered while the probes were lifted, such as its main loop, may never be entered again.
 * This enters the probes of the functions and blocks that a stack points into as lost, unless it is for a round.
 * A dormant function that a stack points into is entered as running now.
 */
void watched_file_note_running(const struct watched_file *file, struct ledger *ledger, bool for_round);
/* Lifts the round's probes, if there are any, and adds their last hits to the ledger. */
void watched_file_end_round(struct watched_file *file, struct ledger *ledger);
/* Lifts the probes and adds the last hits to the ledger. */
void watched_file_disarm(struct watched_file *file, struct ledger *ledger);
/* Adds the new hits and lost probes of a set, which may be NULL, to the ledger. */
void collect_marks(const struct watched_file *file, const struct probe_set *set, struct probe_cursor *cursor,
		   struct ledger *ledger);

/* Adds what it has cost since the last call. */
void watched_file_charge(struct watched_file *file, struct probe_costs *costs);
