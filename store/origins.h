/* Where counts and evidence came from: a host's daemon, or a recording. */
#pragma once

#include "store/counts/read.h"

struct stored_origin {
	int64_t id;
	const char *host_id, *host_name; /* a recording knows only the name */
	bool is_recording;
	bool own; /* it was sampled into this database, wherever that was at the time */
};

DEFINE_ROWS(stored_origins, struct stored_origin)

/* By the host's name, with the recordings last, and then by the host's id. */
struct stored_origins store_read_origins(struct store *store);
/* The ids of the origins on the filter's host that have evidence of a binary. */
struct row_ids store_evidence_origins(struct store *store, const struct store_filter *filter, int64_t binary_id);
