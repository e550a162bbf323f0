/* One binary's heatmap as JSON, in full or as views. docs/reference/json.md describes the fields. */
#pragma once

#include "analysis/heat/heatmap.h"
#include "worker/coverage/code_states.h"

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

/* One of the hottest functions of a stored map, with its entry in the stored reply. */
struct stored_function {
	struct address_interval addresses;
	json_t *object;
};

DEFINE_VEC(stored_functions, struct stored_function)

/* Borrows everything. */
struct heatmap_subject {
	const struct layout *layout;
	const struct heat *heat;
	const struct heatmap *map; /* at the first block size */
	double share;		   /* the whole binary's, in percent of the selection */
	bool packed; /* buckets go into one string, which is far cheaper to write and to parse than arrays */
	const struct stored_functions *stored; /* if not NULL, these name the rows, and the layout does not */
	const struct code_states *states;      /* if not NULL, views mark the cells that mostly never ran */
};

/* A new object: name, and for a real function address and size. This is where a name is demangled. */
json_t *function_describe(const struct layout *layout, const struct function *function);
/* The fraction of the selection that `weight` stands for. `whole` is the weight of all the addresses asked for. */
double heatmap_fraction(const struct heatmap_subject *subject, double weight, double whole);
/* A new array of the hottest functions among some of the subject's spans. */
json_t *heatmap_functions(const struct heatmap_subject *subject, const struct counts *spans, size_t limit);

/* Adds `working_set`, for the first `steps` of 50, 90, 99 and 99.9%. */
int heatmap_report_working_set(const struct heat *heat, const struct heatmap *map, size_t steps, json_t *report,
			       struct error *err);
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

/* The rows of a map that have heat, each with levels and names. The map is not empty. Returns how many there are. */
int heatmap_view(const struct heatmap_subject *subject, struct view_request request, json_t **ret, struct error *err);
/* A new array: the share at which each level of a view starts. */
json_t *heatmap_view_scale(void);
