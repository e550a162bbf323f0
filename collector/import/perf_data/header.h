/* What a perf.data file says about itself: in its header and feature sections, or in a pipe's records. */
#pragma once

#include "collector/import/perf_data/events.h"

struct perf_file {
	struct recording *recording;
	struct file_events events;
	uint64_t data_start, data_end; /* within the file */
	bool data_whole;	       /* the header vouches that a record ends at data_end */
	bool unfinished;	       /* the header shows that the file is cut short */
	bool has_parts;		       /* it says that its records are in data.N files */
};

/* Set `recording` first. */
int perf_file_read_header(struct perf_file *file, struct error *err);
/* Takes in one of perf's own records. Those that describe nothing we use are ignored. */
int perf_file_describe(struct perf_file *file, const struct raw_record *record, struct error *err);
