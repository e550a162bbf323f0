/* Judges the lines that a diff removes, by the reports on all programs. docs/reference/gates.md has the rules. */
#pragma once

#include "analysis/coverage/deadcode/deadcode.h"
#include "analysis/coverage/deletion/unified_diff.h"

/* Over functions and programs, the highest counts. */
enum outcome {
	OUTCOME_NONE,
	OUTCOME_NEVER_RAN,
	OUTCOME_NO_EVIDENCE,
	OUTCOME_RAN,
	OUTCOMES,
};

/* The verdict on a removed line, and what it comes from. */
struct line_outcome {
	enum outcome outcome;
	const char *reason;		      /* static; why there is no evidence */
	const struct deadcode_report *report; /* NULL if no program has code there */
	const struct verdict *function;	      /* or NULL */
	const char *elsewhere;		      /* the program in which it ran, if that is not the report's */
	uint32_t file;			      /* an offset into the strings of the report's survey */
	bool is_whole;			      /* all of the function goes */
};

/* Adjacent removed lines with one outcome. */
struct removal {
	const struct changed_file *file;
	uint32_t line, last_line, lines; /* the last counts those with code */
	struct line_outcome judged;
};

/* The diff is against other source than any build that has the file. */
struct misfit {
	const struct changed_file *file;
	uint32_t line; /* 0 if the build has lines that the diff lacks */
	const char *program;
};

struct deletion {
	VEC(struct removal) removals; /* in the order of the diff */
	VEC(struct misfit) misfits;
};

/* The result borrows from both. The reports are filled. */
struct deletion deletion_judge(const struct unified_diff *diff, struct deadcode_report *const *reports, size_t count,
			       int64_t min_watched_ns);
void deletion_clear(struct deletion *deletion);
/* Sets `wanted`, by verdict, for the functions of the diff's files. */
void deletion_mark_wanted(const struct unified_diff *diff, const struct coverage *coverage, bool *wanted);
