/*
 * Carries the verdicts on blocks over from the other builds of a program, for lineage.c. A function whose blocks are
 * the same takes their verdicts and their time. Whatever else may have run in a build counts only from its last run.
 */
#pragma once

#include "analysis/coverage/function_match.h"
#include "analysis/coverage/verdict.h"

struct carried;

/* The subject has blocks, and is borrowed until the end. */
struct carried *carried_new(struct coverage *subject);
void carried_free(struct carried *carried);

/* For each other build: all its matches, and then the build. `last_ns` is 0 if it ran only in time that does not count.
 */
void carried_match(struct carried *carried, struct function_match match);
void carried_add(struct carried *carried, const struct coverage *other, int64_t last_ns);

/* After the last build: for how long blocks have been watched since then, in builds that show all of a function's runs.
 */
int64_t carried_time_of(struct carried *carried, uint32_t leader, int64_t since_ns);
/* Rewrites the subject's blocks, lines and regions. Its functions have their last verdicts. */
void carried_finish(struct carried *carried);
