/*
 * Follows the functions of one build through the other builds of its program, so that a deploy does not reset their
 * verdicts. What ran in any build is executed, and a doubt in any build rules out "never entered". Watched time adds up
 * over the builds that certainly have the function. Builds are added one at a time, and only their periods are kept.
 */
#pragma once

#include "analysis/coverage.h"
#include "analysis/watch_time.h"

struct lineage;

struct lineage_build {
	const char *path, *build_id; /* inert */
	const struct coverage *coverage;
	struct evidence_list *evidence; /* its records are taken over */
};

/* `subject` is borrowed until the end. Its own evidence is the first build. */
struct lineage *lineage_new(const struct lineage_build *subject, struct time_span span);
void lineage_free(struct lineage *lineage);
DEFINE_CLEANUP(struct lineage *, lineage_free)

/* Whether a binary that merely has a like file name is a build of this program. If names are lacking, a caveat says so.
 */
bool lineage_resembles(struct lineage *lineage, const struct lineage_build *build);
/* Leaves out a build that was neither watched nor seen to run within the span. */
void lineage_add(struct lineage *lineage, const struct lineage_build *build);
/* Rewrites the subject's verdicts and `observed`, which gains `builds`: [{path, build_id, from_ns, to_ns, ...}]. */
void lineage_finish(struct lineage *lineage, struct coverage *subject);
