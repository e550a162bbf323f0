/*
 * What the build_*.c files share. A build begins in WATCH_OFF, and build_arm() takes it to WATCH_ARMED. It leaves that
 *
 *   for WATCH_READER     when a process opens a file to read it, and comes back as soon as that is done;
 *   for a back-off       over a budget or after a failure, and comes back after a pause;
 *   for WATCH_SUSPENDED  when the probes may have killed a process, and never comes back;
 *   for WATCH_OFF        when its last file is rewritten or let go.
 *
 * The ledger's period has the same state, except that an armed build's is blind while an unseen process runs.
 */
#pragma once

#include "daemon/watch/build/watched_build.h"

/* lifting.c */
bool build_has_sound_file(const struct build *build);
void build_begin_disarm(struct build *build);
/* As watched_file_hold_starts(). */
void build_hold_starts(struct build *build, int64_t wait_ns);
void build_wait_for_reader(struct build *build, int32_t pid);
void build_suspend(struct build *build, const struct error *why);
void build_back_off(struct build *build, enum watch_state state, const struct error *why);
void build_end_if_empty(struct build *build, enum watch_state marker);
/* Each lifts probes and returns true: for a file that was written, a set that gave up, or a crash. */
bool build_drop_changed(struct build *build);
bool build_drop_failed(struct build *build);
bool build_drop_harmful(struct build *build);

/* time.c */
enum watch_state build_armed_state(const struct build *build);
void build_enter_totals(struct build *build);
void build_take_missed_starts(struct build *build);

/* roster.c */
void build_set_roster(struct build *build);
