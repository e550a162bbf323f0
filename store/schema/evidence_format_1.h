/*
 * Turns evidence of format 1, from a database or from ClickHouse, into records. There a watch had one record, with one
 * roster of marks and the times at which they were armed. Any two versions of it give the same run, and unite.
 */
#pragma once

#include "store/evidence/records.h"

/* The kinds of a roster's marks. */
enum {
	FORMAT_1_ARMED = 0x10,
	FORMAT_1_REFUSED = 0x20,
};

struct format_1_record {
	enum evidence_source source;
	int64_t version, time_ns;
	struct cursor roster, arming_times; /* encoded */
	uint64_t roster_key;		    /* the same only for the same roster */
	struct watch_periods periods;	    /* by their start */
	bool has_copies;
};

int64_t format_1_run(const struct format_1_record *old);

/*
 * Sets the version, time and periods of `ret`, and stores their rosters. `rosters` remembers those that were stored
 * before: it starts empty, and is the caller's to clear. False if the record is damaged.
 */
bool format_1_convert(struct store *store, const struct format_1_record *old, struct map *rosters,
		      struct stored_record *ret);
