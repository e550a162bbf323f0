/* What the files that implement watched_build.h share. docs/internals/watching.md describes the states. */
#pragma once

#include "common/base/error.h"
#include "common/model/evidence.h"

struct probe_costs;
struct watched_build;

/* arming.c: lets go of those who waited while probes were set. */
void build_end_arming(struct watched_build *build);

/* lifting.c */
bool build_has_sound_file(const struct watched_build *build);
void build_begin_disarm(struct watched_build *build);
/* While a file has no probes, starts wait for that long from now on; or with 0, no longer. */
void build_hold_starts(struct watched_build *build, int64_t wait_ns);
void build_wait_for_reader(struct watched_build *build, int32_t pid);
void build_suspend(struct watched_build *build, const struct error *why);
void build_back_off(struct watched_build *build, enum watch_state state, const struct error *why);
void build_end_if_empty(struct watched_build *build, enum watch_state marker);
/* Each lifts probes and returns true: for a file that was written, a set that gave up, or a crash. */
bool build_drop_changed(struct watched_build *build);
bool build_drop_failed(struct watched_build *build);
bool build_drop_harmful(struct watched_build *build);

/* time.c */
enum watch_state build_armed_state(const struct watched_build *build);
void build_enter_totals(struct watched_build *build);
void build_take_missed_starts(struct watched_build *build);

/* rounds.c */
/* Enters the news of all the build's probes. */
void rounds_collect(struct watched_build *build);
/* Ends the round if it does not fit beside these costs of the other probes. True if any probe has been hit. */
bool rounds_check_budgets(struct watched_build *build, struct probe_costs costs);

/* roster.c */
/* Whether the probes of blocks are in all its files, and have been in each process since it began. */
bool build_sees_blocks(const struct watched_build *build);
void build_set_roster(struct watched_build *build);
