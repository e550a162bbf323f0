/* What the blocks say of the inlined copies of functions. A guest is inlined into a host; both go by their leaders. */
#pragma once

#include "analysis/coverage/verdict.h"

/*
 * Gives each source function that exists only inlined a place at the end of the survey, so that it is judged and
 * matched like any other. Those of the toolchain are left out. Such a survey is for reports, and is never stored.
 */
void survey_add_inlined_functions(struct survey *survey);

/* Of the blocks of other functions that hold a function's code. */
struct guest {
	uint64_t address;		     /* of the first, or 0 if there are none */
	struct mark run;		     /* of those that ran */
	bool may_have_run;		     /* one is in doubt, or ran without showing that the copy did */
	bool is_traceless;		     /* they need not be all its copies */
	int64_t watched_ns, host_watched_ns; /* the least of those that never ran */
	uint64_t dead_bytes;		     /* its share of those, in hosts that were entered */
	uint32_t last_block;		     /* from 1 */
};

enum lodging {
	LODGING_UNKNOWN, /* no block of the host names the guest */
	LODGING_IDLE,
	LODGING_ACTIVE, /* one that does ran, or may have */
};

struct guests {
	struct guest *items; /* by position in the survey */
	struct map lodgings;
};

/* `runs` are those of blocks_judge(). */
struct guests guests_of(const struct coverage *coverage, const struct mark *runs);
void guests_clear(struct guests *guests);
enum lodging guests_lodging(const struct guests *guests, uint32_t guest, uint32_t host);
