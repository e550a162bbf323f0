/*
 * Which processes other than ours have a file loaded, and for how long that has been so. It does not depend on what is
 * sampled: it learns from the starter's hits, from a few processes whose exit it waits for, and from scans of /proc
 * that take at most half a percent of a core. Time is counted only up to the last proof. One thread only; times are
 * monotonic.
 */
#pragma once

#include "common/error.h"

struct presence;

/* `fd` is borrowed for the call. It scans once. */
int presence_new(int fd, struct presence **ret, struct error *err);
void presence_free(struct presence *presence);
DEFINE_CLEANUP(struct presence *, presence_free)

/*
 * Call it each time all probes are in place. It scans, since those that have the file by now were not seen from their
 * start, and drops the totals. Without a starter, later scans tell of starts.
 */
void presence_begin(struct presence *presence, bool has_starter);
/* A hit of the starter. `pid` is 0 if it is unknown. */
void presence_note_start(struct presence *presence, int32_t pid, int64_t time_ns);
/* Readable when a process has exited. Poll it, or the time between the last update and the exit is not counted. */
int presence_fd(const struct presence *presence);
/* Call it when that is readable, at least every 3 s, and with `exact` before the totals are stored. */
void presence_update(struct presence *presence, bool exact);

/* As of the last scan, with the starts and exits that were noticed since. */
size_t presence_count(const struct presence *presence);
/* Of those that had it when we armed, how many began before that time and still run. It looks at 64 at most. */
size_t presence_count_older(const struct presence *presence, int64_t time_ns);
/* Scans now, for when a wrong count would matter. */
void presence_scan(struct presence *presence);

struct presence_totals {
	int64_t loaded_ns;
	uint64_t starts;
};

/* What has been added since the last call. */
struct presence_totals presence_take(struct presence *presence);
