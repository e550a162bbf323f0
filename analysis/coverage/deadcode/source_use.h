/*
 * What other programs do with the source of the functions that a report would list. Source is deleted for all of them
 * at once. docs/reference/deadcode.md says when two functions count as one. The subjects are indexed together, so
 * another program costs one pass over its functions, and beyond that only what it has in common with them.
 */
#pragma once

#include "analysis/coverage/coverage.h"
#include "common/base/map.h"

/* A later one overrides an earlier one. */
enum use_kind {
	USE_NONE,
	USE_UNJUDGED, /* the other program has not been watched for long enough */
	USE_POSSIBLE, /* it was inlined there or may have been, or could not be watched */
	USE_RAN,
};

struct source_use {
	enum use_kind kind;
	const char *program; /* the path of one that uses it so; it lasts as long as the index */
	int64_t watched_ns;  /* unjudged: the least of any program */
	bool file_in_use;    /* some function of its file is used elsewhere */
};

struct use_subject {
	const struct coverage *coverage;
	const struct map *builds; /* the ids of its own builds, which are no other programs */
	const bool *wanted; /* by verdict: for its own sake or its regions'; read only while the subject is added */
	struct source_use *uses; /* by verdict, and then by region; zeroed by the caller */
};

struct other_program {
	int64_t id;
	const char *path;
	const struct coverage *coverage;
	bool is_watched; /* and the latest build, so that its verdicts are to be waited for */
};

struct use_index;

struct use_index *use_index_new(int64_t min_watched_ns);
void use_index_free(struct use_index *index);
DEFINE_CLEANUP(struct use_index *, use_index_free)

/* Borrows what `subject` points to. All subjects come before any other program. */
void use_index_add_subject(struct use_index *index, const struct use_subject *subject);
/* Whether the binary is another program to some subject that has a wanted function. */
bool use_index_is_other(const struct use_index *index, int64_t binary_id);

/* Cheap tests of whether a program can matter, before its evidence is read. */
bool use_index_has_symbol(struct use_index *index, const char *symbol);
bool use_index_has_file(struct use_index *index, const char *path);
bool use_index_meets(struct use_index *index, const struct survey *survey);

/* Raises the subjects' uses. */
void use_index_add_program(struct use_index *index, const struct other_program *program);
/* After the last program: frees all but the paths that the uses point to. */
void use_index_finish(struct use_index *index);
