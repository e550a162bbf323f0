/* The verdicts on the blocks and source lines of one binary, and its dead regions. Every doubt ends in "unseen". */
#pragma once

#include "analysis/coverage/state.h"
#include "common/model/evidence.h"

struct block_verdict {
	enum coverage_state state;	     /* never COVERAGE_INLINED */
	int64_t watched_ns, host_watched_ns; /* of one that was never entered, as in struct verdict */
};

/* Executed if a block that holds its code ran, never entered if none did and nothing is in doubt, or else unseen. */
struct line_verdict {
	uint32_t file, line; /* the file is an offset into the survey's strings */
	enum coverage_state state;
	int64_t watched_ns;
};

/* Lines of a source function that ran, of which none with code ran and none is in doubt. */
struct dead_region {
	uint32_t file, line, last_line;
	uint32_t source_function;	 /* a position in the block table */
	uint32_t guard_file, guard_line; /* the condition that keeps it from running, or 0 and 0 */
	uint32_t lines;			 /* those with code */
	uint64_t bytes;
	int64_t watched_ns;
	bool ends_in_error;
};

struct line_coverage {
	VEC(struct block_verdict) blocks; /* by position in the block table; empty if it has none */
	VEC(struct line_verdict) lines;	  /* by file and line; only those with code */
	VEC(struct dead_region) regions;  /* the largest first, and those that end in an error last */
	struct watch_periods periods;	  /* those that count in which blocks were watched, without their rosters */
	int64_t watched_ns;		  /* their calendar time */
};

static inline void line_coverage_clear(struct line_coverage *lines)
{
	vec_clear(&lines->blocks);
	vec_clear(&lines->lines);
	vec_clear(&lines->regions);
	vec_clear(&lines->periods);
}

/* The verdict on the line if it has one, else on the next line that has, in any file. NULL if there is none. */
static inline struct line_verdict *line_coverage_seek(const struct line_coverage *lines, uint32_t file, uint32_t line)
{
	size_t low = 0, high = lines->lines.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if ((COMPARE(lines->lines.items[middle].file, file) ?: COMPARE(lines->lines.items[middle].line, line)) <
		    0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < lines->lines.count ? &lines->lines.items[low] : NULL;
}
