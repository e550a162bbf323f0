/*
 * For how long a file's probes were proven to be in a process that was seen from its start, and whether any other
 * process ran its code meanwhile. It does not depend on what is sampled: it learns from the starter and the finishers,
 * from a few processes whose exit it waits for, and from scans of /proc. Scans and looks into memory each take at most
 * half a percent of a core. Time is counted only up to the last proof. One thread only; times are monotonic.
 */
#pragma once

#include "collector/probes/crashes.h"
#include "collector/probes/proof/holders.h"

struct presence;

/* As holders_init(). */
int presence_new(struct holder_context *context, int fd, struct file_id file, const struct code_map *code,
		 struct presence **ret, struct error *err);
/* Its seen processes are left for the next presence of that file to take up. */
void presence_free(struct presence *presence);
DEFINE_CLEANUP(struct presence *, presence_free)

/* Whether the probes from now on are of basic blocks too. */
void presence_expect_blocks(struct presence *presence, bool has_blocks);
/* Which share of the functions they are of; 0 for all. A start with another slice is seen, but lacks blocks. */
void presence_expect_share(struct presence *presence, uint64_t share, bool is_slice);
/* All probes are in place. It scans, since whoever has the file by now, and is not known, was not seen to start. */
void presence_begin(struct presence *presence, struct probe_set *set);
/* Audits look for the probes of this set too, until it is replaced. It may be NULL. */
void presence_set_round(struct presence *presence, struct probe_set *round);
/* Call it before that set is freed. */
void presence_end(struct presence *presence);
/* The processes that started at or after that time no longer count as seen from their start. */
void presence_doubt_starts(struct presence *presence, int64_t since_ns);
/* A process has mapped another file with the same code. */
void presence_note_copy(struct presence *presence, int32_t pid, const char *path);

/* Readable when a process has exited. Poll it, or the time between the last update and the exit is not counted. */
int presence_fd(const struct presence *presence);
/* Call it when that or the set's events are readable, at least every 4 s, and with `exact` before an answer. */
void presence_update(struct presence *presence, bool exact);
/* Forks make no event. This brings the next scan forward, as far as its cost allows. */
void presence_hasten_scan(struct presence *presence);
/* Scans now, for when a wrong count would matter. */
void presence_scan(struct presence *presence);

/* As of the last scan, with the starts and exits that were noticed since. */
size_t presence_count(const struct presence *presence, enum holder_kind kind);
/* For how long its oldest process, other than a copy, has been known; or 0. */
int64_t presence_age_ns(const struct presence *presence);
/* Appends the PIDs of that kind, in no order. */
void presence_list(const struct presence *presence, enum holder_kind kind, struct id_list *pids);
/* The same two for the processes that were seen from their start, but before blocks had probes. */
size_t presence_count_without_blocks(const struct presence *presence);
void presence_list_without_blocks(const struct presence *presence, struct id_list *pids);
/* If a debugger has attached to any process since the last call, appends those of the file that have one. */
void presence_take_debugged(struct presence *presence, struct id_list *pids);
/* As crashes_check(). */
const struct crash *presence_find_crash(struct presence *presence);
/* A process that was not seen from its start and has replaced some of its code, as of the last scan; or NULL. */
const struct moved_code *presence_find_moved_code(const struct presence *presence);
/* The file, as loads_find() takes it. */
const struct load_subject *presence_subject(const struct presence *presence);
/* As holders_scan_stacks(), for some of the processes that were seen from their start. */
void presence_scan_stacks(const struct presence *presence, struct code_addresses *found);

/* Each is 0 if there was none. */
struct turnover {
	int64_t first_start_ns, last_start_ns; /* of the latest starts that followed each other within a start-up */
	int64_t exit_ns;		       /* when the latest end of a process was noticed */
};

struct turnover presence_turnover(const struct presence *presence);

struct presence_totals {
	int64_t loaded_ns;
	uint64_t starts;
	uint64_t most_unseen_starts;
	struct strings copies; /* the paths of those that ran */
};

/* What there has been since the last call, and still is. The caller frees `copies`. */
struct presence_totals presence_take(struct presence *presence);
