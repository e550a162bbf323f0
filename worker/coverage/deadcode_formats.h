/* Writes a dead-code report as JSON, CSV or lcov, and reads the JSON again as a baseline. */
#pragma once

#include "analysis/coverage/deadcode/review.h"
#include "common/base/wire/json_stream.h"

#define NO_LIMIT UINT64_MAX

/* Each of the review's reports is the start of one of these. */
struct described_report {
	struct deadcode_report report;
	const char *build_id, *build;
	uint64_t text_bytes;
};

struct deadcode_extent {
	uint64_t limit, region_limit; /* on each list */
	bool others;		      /* list all the functions that are not called dead */
	bool landmarks;		      /* for a client that shows the source of regions */
	bool once;		      /* list source that programs share only under the first */
	const char *why;	      /* the name of a function to explain, or NULL */
};

#define WHOLE_REPORT ((struct deadcode_extent){ NO_LIMIT, NO_LIMIT })

/* Writes members of the open object. */
void deadcode_write_json(struct json_writer *writer, const struct review *review, struct deadcode_extent extent);
void deadcode_write_csv(FILE *out, const struct review *review);
/* Returns how many dead functions it had to leave out for want of a source line. */
size_t deadcode_write_lcov(FILE *out, const struct review *review);

/* Reads a regular file from its position, and holds no more than one function of it as JSON. */
int baseline_read(int fd, const char *path, struct baseline *baseline, struct error *err);
