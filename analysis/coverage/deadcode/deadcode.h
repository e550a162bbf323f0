/*
 * The dead-code report on one program: which verdicts it lists, and whether the evidence is good enough to have one.
 * It knows nothing of where the verdicts come from. O(n log n). docs/reference/deadcode.md has the rules.
 */
#pragma once

#include "analysis/coverage/cuts/cuts.h"
#include "analysis/coverage/deadcode/ignore.h"
#include "analysis/coverage/deadcode/scope.h"
#include "analysis/coverage/deadcode/sufficiency.h"

struct deadcode_settings {
	int64_t min_watched_ns;
	bool include_unseen; /* list the weak evidence too */
};

enum finding_list {
	LIST_DEAD, /* the only one that counts for gates and baselines */
	LIST_MAYBE_INLINED,
	LIST_INLINING_UNKNOWN,
	LIST_USED_ELSEWHERE,
	LIST_STARTUP_ONLY,
	LISTS,
};

struct finding {
	uint64_t size;
	uint32_t position;  /* of its verdict, or of its region */
	bool weak;	    /* not watched for long enough, or not at all */
	bool shared_source; /* other code from its line ran or may have */
	bool is_new;	    /* since the baseline */
};

DEFINE_VEC(findings, struct finding)

/* A function that an earlier report called dead. Its texts are inert, and an unknown file is "". */
struct earlier_function {
	const char *name, *source_name, *file;
	uint64_t size, line;
};

/* What has become of such a function. If it has several copies, the highest counts. */
enum fate {
	FATE_GONE,
	FATE_UNDECIDED,
	FATE_REVIVED,
	FATE_IGNORED,
	FATE_DEAD,
};

DEFINE_VEC(earlier_list, const struct earlier_function *)

struct earlier_region {
	const char *function, *file;
	uint64_t line, last_line;
	bool is_carried; /* from a baseline before that one, so its lines may be another build's */
};

struct deadcode_changes {
	const char *earlier_status; /* of the evidence, or NULL */
	VEC(const struct earlier_region *) revived_regions, undecided_regions;
	bool compared; /* with a baseline */
	uint64_t new_count, new_regions;
	struct earlier_list lists[FATE_REVIVED + 1];
};

struct deadcode_report {
	/* The caller sets these, and they are borrowed. */
	const char *path;
	const char *identity; /* of the build */
	bool executable;
	const struct coverage *coverage;
	const struct source_use *uses; /* by verdict, and then by region */
	struct source_scope scope;     /* but the report owns this */

	struct sufficiency evidence;
	struct findings lists[LISTS]; /* by falling size, without what is ignored */
	struct findings regions;      /* in the order of the coverage's */
	bool *is_ignored;	      /* by verdict: it would be in LIST_DEAD, but is ignored or out of scope */
	struct code_size states[COVERAGE_STATES];
	struct code_size pending;		       /* never entered, but not yet watched for long enough */
	struct code_size totals[LISTS], weak, ignored; /* the weak ones are not in the total of LIST_DEAD */
	bool knows_silent_files;
	struct strings silent_files;
	struct deadcode_changes changes;
	uint8_t *roles; /* by verdict: enum cut_role */
	struct cuts cuts;
};

/* Whether the report lists it unless another program uses its source. */
bool deadcode_would_list(const struct verdict *verdict, const struct deadcode_settings *settings);
void deadcode_report_fill(struct deadcode_report *report, const struct deadcode_settings *settings,
			  struct ignore_list *ignore);
void deadcode_report_clear(struct deadcode_report *report);

static inline const struct verdict *finding_verdict(const struct deadcode_report *report, const struct finding *finding)
{
	return &report->coverage->verdicts.items[finding->position];
}

/* The inert name that baselines know a function by. One without a symbol gets a name that holds only in its build. */
char *deadcode_source_name(const struct deadcode_report *report, const struct verdict *verdict);
