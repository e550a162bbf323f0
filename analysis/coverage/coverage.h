/* The verdict on each source function of one binary, from its survey and all the evidence. */
#pragma once

#include "analysis/coverage/lines/line_coverage.h"
#include "analysis/coverage/time/observed.h"

/* A function with its clones and cold parts. */
struct verdict {
	const struct surveyed_function *function; /* their leader */
	uint64_t size;				  /* of them all */
	const char *reason;			  /* static; why it is inlined, unseen or unwatchable, or NULL */
	enum coverage_state state;
	bool maybe : 1;		    /* inlined: only "may have been" */
	bool may_run_inlined : 1;   /* unseen: even with a watch it would count as inlined */
	bool probe_lost : 1;	    /* a process ran without its probe in the time that counts */
	bool inlining_unknown : 1;  /* code that could have inlined it has no debug information or instrumentation */
	bool machine_code_only : 1; /* never entered, but for that reason its source may have run */

	uint8_t kinds; /* executed: MARK_* */
	int64_t first_ns, last_ns;
	uint64_t samples;

	/* Never entered, or inlined: for how long all of its entries were watched. */
	int64_t watched_ns;	 /* time in which at least one host watched: what --min-watched is held against */
	int64_t host_watched_ns; /* summed over hosts */
};

struct code_size {
	uint64_t functions, bytes;
};

static inline void code_size_add(struct code_size *sum, uint64_t function_bytes)
{
	sum->functions++;
	sum->bytes = count_add(sum->bytes, function_bytes);
}

/* Adds a mark's kinds, times and samples. The state stays. */
void verdict_add_run(struct verdict *verdict, const struct mark *mark);

struct coverage {
	const struct survey *survey;  /* borrowed */
	VEC(struct verdict) verdicts; /* by address */
	uint32_t *next_part; /* by position in the survey: chains each leader to its other parts, up to SURVEY_NONE */
	struct line_coverage lines; /* empty unless the survey has blocks */
	struct grounds grounds;
	struct observed observed;
};

/*
 * Only periods within [since_ns, until_ns] count as watched, and of those only what no gap has voided; 0 leaves an end
 * open. What ever ran stays executed. O(n log n) in the pooled marks, the distinct rosters and the periods.
 */
void coverage_judge(const struct survey *survey, const struct evidence_list *evidence, int64_t since_ns,
		    int64_t until_ns, struct coverage *ret);
/* The same, with the gaps of all the builds of the program. */
void coverage_judge_with(const struct survey *survey, const struct evidence_list *evidence,
			 const struct watch_gaps *gaps, struct coverage *ret);
void coverage_clear(struct coverage *coverage);

/* "never-entered" */
const char *coverage_state_name(enum coverage_state state);
/* Demangled, or made from the address if it has no symbol. The caller frees it. */
char *verdict_name(const struct coverage *coverage, const struct verdict *verdict);
/* The other names of all its parts, demangled. */
struct strings verdict_aliases(const struct coverage *coverage, const struct verdict *verdict);

/* "" if it is unknown. */
static inline const char *verdict_file(const struct coverage *coverage, const struct verdict *verdict)
{
	return survey_string(coverage->survey, verdict->function->file);
}

static inline bool verdict_has_source(const struct verdict *verdict)
{
	return !(verdict->function->flags & SURVEYED_NO_SOURCE);
}

/* Its machine code was never entered, for long enough. */
static inline bool verdict_is_idle(const struct verdict *verdict, int64_t min_watched_ns)
{
	return verdict->state == COVERAGE_NEVER_ENTERED && verdict->watched_ns >= min_watched_ns;
}

/* Its source can go, as far as this program is concerned. */
static inline bool verdict_is_dead(const struct verdict *verdict, int64_t min_watched_ns)
{
	return verdict_is_idle(verdict, min_watched_ns) && !verdict->machine_code_only && verdict_has_source(verdict);
}
