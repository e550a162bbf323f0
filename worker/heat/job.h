/* One `heatmap` request being answered, shared by the files of this folder. */
#pragma once

#include "worker/heat/report.h"
#include "worker/select/selection.h"

struct heatmap_request {
	struct block_sizes sizes;
	bool sizes_given, single, packed, stored, never_ran;
	struct address_interval window;
	const char *function;
	uint64_t columns, rows, line_size; /* columns is 0 unless the reply has views */
	/* Rows that the client keeps for its own text. */
	struct margins {
		uint64_t map, branches; /* for each map; more for each if there are branch records */
		uint64_t single, note;	/* if there is only one map; for each note on the basis */
	} margins;
};

struct part {
	const struct stored_binary *binary;
	double share;
	json_t *report; /* owned. A part that ends without one is summed in `rest` */
	int rows;	/* of its view */
};

DEFINE_VEC(parts, struct part)

struct heatmap_job {
	struct query *query;
	struct heatmap_request request;
	struct selection selection;
	struct parts parts; /* in the selection's order */
	bool weighted;	    /* shares are not ratios of samples */
	uint64_t buckets;   /* in the reply so far */
};

static inline bool has_addresses(const struct stored_binary *binary)
{
	return binary->kind == BINARY_FILE || binary->kind == BINARY_KERNEL;
}

/* For a binary that has addresses. */
static inline const char *heatmap_address_kind(const struct stored_binary *binary, const struct layout *layout)
{
	return binary->kind == BINARY_KERNEL ? "runtime" : layout->segments.count ? "link-time" : "file-offsets";
}

static inline bool is_narrowed(struct address_interval window)
{
	return window.first > 0 || window.last < UINT64_MAX;
}

bool has_heat(const struct profile *profile, struct address_interval window);

void heatmap_job_clear(struct heatmap_job *job);
/* One part for each binary of the selection, with its share. */
void heatmap_list_parts(struct heatmap_job *job);
/* Adds `binaries`, from the parts that have a report, and `rest`. */
void heatmap_put_reports(const struct heatmap_job *job, json_t *result);

/* Sets the part's report. `rows` is the most that its view may have, if views are asked for. */
int heatmap_describe_part(struct heatmap_job *job, struct part *part, unsigned rows, struct error *err);
/* Returns the number of rows in the last view. */
int heatmap_add_views(const struct heatmap_request *request, const struct heatmap_subject *subject, unsigned rows,
		      json_t *report, struct error *err);

/* Narrows the job to the one function of that name among the addresses asked for. One with heat beats those without. */
int heatmap_choose_function(struct heatmap_job *job, struct error *err);
/* Narrows the job to the only binary, or else to the only executable, and warns of the others. */
int heatmap_choose_single(struct heatmap_job *job, struct error *err);

/* Describes as many of the parts that have addresses as the request's rows have room for. */
int heatmap_fill_screen(struct heatmap_job *job, struct error *err);

/* Refuses the parameters that a stored map cannot follow. */
int heatmap_check_stored_request(const struct query *query, struct error *err);
/* Narrows the job to the binaries that have a stored map. */
int heatmap_choose_stored(struct heatmap_job *job, struct error *err);
int heatmap_describe_stored(struct heatmap_job *job, struct part *part, unsigned rows, struct error *err);

/* A new object, as docs/reference/report.md describes `history`. Reads the binary's counts about three times. */
json_t *page_history(const struct selection *selection, const struct stored_binary *binary,
		     const struct heatmap_subject *subject);
