/*
 * One build under watch. It may be several files, as while old processes outlive a deploy of the same code. They are
 * armed and backed off together and share one ledger, so no time counts twice. Call these with the monitor's lock held.
 */
#pragma once

#include "daemon/watch/build/journal.h"
#include "daemon/watch/build/watched_file.h"

struct rounds {
	int64_t tried_ns, due_ns; /* monotonic: the last attempt, and the next regular one */
	struct budget budget;	  /* charged with the costs of all the build's probes */
};

struct slices {
	int64_t watched_ns; /* of the build on this host, ever */
	uint64_t turn;	    /* the number of slices before the one that is armed */
	bool waits;	    /* a process that began with another slice may have run since time was last entered */
};

struct watched_build {
	char *key;  /* as in a plan */
	char *path; /* for the log */
	VEC(struct watched_file *) files;
	struct account *account; /* the journal's */
	struct ledger *ledger;	 /* the account's */
	struct budget budget;
	struct rounds rounds;
	struct shares shares;
	struct slices slices;
	enum watch_state state;		/* WATCH_ARMED, a state of back-off, or WATCH_OFF while no file can be armed */
	struct error problem;		/* in the states of back-off */
	int64_t paused_ns;		/* monotonic: since when a reader has had the probes lifted */
	uint64_t refused[SITE_KINDS];	/* of its probes, by the kernel */
	int64_t proven_ns;		/* watched time that it has not yet passed on to plug-ins */
	struct ledger_progress vouched; /* for it by its service, and not yet entered */
	int64_t vouched_since_ns;	/* the ledger's `sound_ns` when that last happened */
	bool blocks_count;		/* the current roster has them armed */
	bool stopped;			/* for good, with the daemon: the state stays as it was */
};

struct watched_build *build_new(struct journal *journal, const struct watch_config *limits, const char *key,
				const char *path);
/* Closes its account. */
void build_free(struct watched_build *build);

/* The build owns its files. */
void build_add_file(struct watched_build *build, struct watched_file *file);
/* `marker` says why, should it be the last. */
void build_remove_file(struct watched_build *build, struct watched_file *file, enum watch_state marker);
/* The file no longer is what processes load at its path. */
void build_spoil_file(struct watched_build *build, struct watched_file *file);

/*
 * Arms each file that is not armed, or backs off. It lets go of `lock` while probes are set, so the caller must keep
 * others from adding or removing files.
 */
void build_arm(struct watched_build *build, pthread_mutex_t *lock);
bool build_wants_retry(const struct watched_build *build);
/* Until the functions that have run are due to get probes again. */
int64_t rounds_wait_ns(const struct watched_build *build);
/* Sets those probes. It lets go of `lock` as build_arm() does. */
void rounds_arm(struct watched_build *build, pthread_mutex_t *lock);
/* Disarms the file and takes over the probes and the introduction of a new plan for it. Arm it at once. */
void build_change_plan(struct watched_build *build, struct watched_file *file, struct probe_plan *plan);
/* Disarms it and forgets its evidence. */
void build_restart(struct watched_build *build);
/* Ends the watched time and has the probes lifted, without waiting for that. `for_good` if no profd will go on. */
void build_begin_stop(struct watched_build *build, bool for_good);
void build_disarm(struct watched_build *build);

/* What one probe adds to a start, with its part of the copied pages and of the finisher's check. */
int64_t shares_probe_ns(void);
/* The probes that a start may have, if a run lasts that long. */
uint64_t shares_probes_for(const struct watch_config *limits, int64_t run_ns);
/* Takes in the latest runs, and takes the unseen starts that are excused out of `progress`. */
void shares_note(struct watched_build *build, struct ledger_progress *progress);
/* Whether it has, or lately had, a process that is no short run. */
bool shares_has_server(const struct watched_build *build);
/* Until the share is due to change. */
int64_t shares_wait_ns(const struct watched_build *build);
/* Arms another share, unless a process still needs this one. It lets go of `lock` as build_arm() does. */
void shares_turn(struct watched_build *build, pthread_mutex_t *lock);

/* Into how many slices its functions are divided; 1 if they are not, or are in shares. */
uint64_t slices_count(const struct watched_build *build);
struct share slices_choose(const struct watched_build *build, const struct probe_plan *plan);
/* Goes on from that much watched time. */
void slices_resume(struct watched_build *build, int64_t watched_ns);
/* Takes the time out of `progress` while a process runs that began with another slice. */
void slices_note(struct watched_build *build, struct ledger_progress *progress);
bool slices_is_due(const struct watched_build *build);
/* Disarms it, so that the next arming is of the next slice. */
void slices_turn(struct watched_build *build);

/* Notices processes, readers, crashes and rewritten files. True if its watches have something to follow up. */
bool build_listen(struct watched_build *build);
/* True if its probes were hit since the last call, or it backed off. */
bool build_check_budgets(struct watched_build *build);
/* Brings the ledger up to now; with `exact`, by looking into its processes now. */
void build_account(struct watched_build *build, bool exact);
/* Voids the watched time up to now. */
void build_void(struct watched_build *build, enum watch_state cause);
/* Counts it as a copy, unless it is one of the build's files by another name. */
void build_note_twin(struct watched_build *build, const struct twin *twin);

/* Adds the state and the counts of one of its files. */
void build_describe(const struct watched_build *build, const struct watched_file *file, json_t *row);
