/* One binary's heatmap as JSON: in full, or only what a screen can show. docs/reference/heatmap.md describes the
 * fields. */
#pragma once

#include "analysis/heat/heatmap.h"
#include "common/base/wire/json.h"

#define HEATMAP_MAX_SIZES 8
#define HEATMAP_MAX_BLOCK_BYTES (1024 * GIB)
#define HEATMAP_MAX_VIEW_ROWS 4096

/* Each is a larger multiple of the one before. */
struct block_sizes {
	uint64_t bytes[HEATMAP_MAX_SIZES];
	size_t count;
};

#define DEFAULT_BLOCK_SIZES ((struct block_sizes){ { 64, 4 * KIB, 256 * KIB }, 3 })

/* "64,4K,256KiB". Fails with -EUSAGE. */
int block_sizes_parse(const char *text, struct block_sizes *ret, struct error *err);

/* Borrows everything. */
struct heatmap_subject {
	const struct layout *layout;
	const struct heat *heat;
	const struct heatmap *map; /* at the first block size */
	double share;		   /* the whole binary's, in percent of the selection */
	bool packed; /* buckets go into one string, which is far cheaper to write and to parse than arrays */
};

/* The percentage of the selection that `weight` out of `whole` stands for, where `whole` is all that is in the window.
 */
json_t *heatmap_share(const struct heatmap_subject *subject, double weight, double whole);
/* A new array of the hottest functions among some of the subject's spans. */
json_t *heatmap_functions(const struct heatmap_subject *subject, const struct counts *spans, size_t limit);

/* Adds the source of heat, what was left out, sections, hot text and the working set. */
int heatmap_report_summary(const struct heatmap_subject *subject, json_t *report, struct error *err);
/* Adds the buckets at every size, and the hottest functions. */
void heatmap_report_buckets(const struct heatmap_subject *subject, const struct block_sizes *sizes, json_t *report);

struct view_request {
	unsigned columns;	 /* of the screen */
	unsigned line_size;	 /* cells in a row, or 0 to suit the screen */
	unsigned rows;		 /* the most to return */
	uint64_t block_size;	 /* a multiple of the subject's, or 0 for the smallest power of two that fits `rows` */
	uint64_t min_block_size; /* where the search for that size starts */
	bool nameless;		 /* rows name no functions, which leaves the width to the cells */
};

/* A map ready to draw: its rows that have heat, each with levels and names. The subject's map is not empty. */
int heatmap_view(const struct heatmap_subject *subject, struct view_request request, json_t **ret, struct error *err);
/* A new array: the share at which each level of a view starts. */
json_t *heatmap_view_scale(void);
