/*
 * Follows the functions of one build through the other builds of its program, so that a deploy does not reset their
 * verdicts. What ran in any build is executed, and a doubt in any build rules out "never entered". Watched time adds up
 * over the builds that certainly have the function.
 *
 * A gap in any build can void time in all, so the others are gone through twice, one at a time: lineage_meet() for
 * each, lineage_start(), lineage_add() for each that was wanted, and lineage_finish(). Only their periods are kept.
 */
#pragma once

#include "analysis/coverage/coverage.h"

struct lineage;

struct lineage_build {
	const char *path, *build_id; /* inert */
	const struct survey *survey;
	struct evidence_list *evidence;
};

enum relation {
	RELATION_NONE,
	RELATION_UNKNOWN, /* it has a like file name, and there are no symbols to tell */
	RELATION_BUILD,
};

/* What `subject` points to is borrowed until the end, and its records are taken over. */
struct lineage *lineage_new(const struct lineage_build *subject, struct time_span span);
void lineage_free(struct lineage *lineage);
DEFINE_CLEANUP(struct lineage *, lineage_free)

/* Of a binary that merely has a like file name. */
enum relation lineage_relation(struct lineage *lineage, const struct survey *survey);
/* True if the build is wanted for lineage_add(): it was watched or seen to run within the span, or shows exit code. */
bool lineage_meet(struct lineage *lineage, const struct lineage_build *build, enum relation relation);
/* Replaces `coverage`, which is borrowed until the end, by the subject's verdicts in the time that counts. */
void lineage_start(struct lineage *lineage, struct coverage *coverage);
/* Takes the build's records over. */
void lineage_add(struct lineage *lineage, const struct lineage_build *build);
/* Rewrites the subject's verdicts and `observed`, which gains its builds. */
void lineage_finish(struct lineage *lineage);
