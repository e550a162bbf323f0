/* The verdict on each source function of one binary, and what reports call it. */
#pragma once

#include "analysis/coverage/lines/line_coverage.h"
#include "analysis/coverage/time/observed.h"

/* A function with its clones and cold parts. */
struct verdict {
	const struct surveyed_function *function; /* their leader */
	uint64_t address; /* the leader's; if it exists only inlined, that of the first block with its code */
	uint64_t size;	  /* of them all; if it exists only inlined, of its dead code in functions that were entered */
	const char *reason; /* static; why it is inlined, unseen or unwatchable, or NULL */
	enum coverage_state state;
	bool maybe : 1;		    /* inlined: only "may have been" */
	bool may_run_inlined : 1;   /* unseen: even with a watch it would count as inlined */
	bool probe_lost : 1;	    /* a process ran without its probe in the time that counts */
	bool inlining_unknown : 1;  /* code that could have inlined it has no debug information or instrumentation */
	bool machine_code_only : 1; /* never entered, but for that reason its source may have run */
	bool runs_untraced : 1;	    /* its body may have run outside the blocks that name it */
	bool has_copies : 1;	    /* blocks of other functions name it */

	uint8_t kinds; /* MARK_*, if it is executed, or ran only before the times asked for */
	int64_t first_ns, last_ns;
	uint64_t samples;

	/* Never entered, or inlined: for how long all of its entries were watched. */
	int64_t watched_ns;	 /* time in which at least one host watched: what --min-watched is held against */
	int64_t host_watched_ns; /* summed over hosts */
	uint64_t watched_runs;	 /* of this build, that had its probes from their start */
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
	uint32_t *verdict_positions; /* by position in the survey */
	struct line_coverage lines;  /* empty unless the survey has blocks */
	struct grounds grounds;
	struct observed observed;
};

/* Of the function at a position in the survey, which may be any part of it. */
static inline struct verdict *coverage_verdict_of(const struct coverage *coverage, uint32_t position)
{
	return &coverage->verdicts.items[coverage->verdict_positions[position]];
}

/* The position of the leader of the function that the line belongs to, or SURVEY_NONE if that has no verdict. */
static inline uint32_t block_line_leader(const struct block_table *table, const struct block_line *line)
{
	return table->source_functions.items[line->source_function].leader;
}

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

/* It ran, but only ever while a process was starting up, and it was watched afterwards. */
static inline bool verdict_is_startup_only(const struct verdict *verdict)
{
	return (verdict->kinds & (MARK_START_UP | MARK_LATER | MARK_INSTRUMENTATION)) == MARK_START_UP;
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
