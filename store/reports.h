/* The latest scheduled report of each kind on each busy binary. */
#pragma once

#include "common/base/vec.h"
#include "store/store.h"

struct stale_report {
	int64_t binary_id;
	const char *identity, *stamp;
};

DEFINE_ROWS(stale_reports, struct stale_report)

/*
 * Those among the `limit` most sampled binaries of that UTC day and the next whose
 * counts have changed since the method's report was stored: at all, or else by a fifth of their sum.
 */
struct stale_reports store_stale_reports(struct store *store, const char *method, int64_t since_day, int limit,
					 bool any_change);
void store_put_report(struct store *store, int64_t binary_id, const char *method, const char *stamp,
		      const struct bytes *reply);
/* When the report was computed, or 0 if there is none. `ret_reply` may be NULL; the caller frees what it gets. */
int64_t store_read_report(struct store *store, int64_t binary_id, const char *method, char **ret_reply);

struct stored_report {
	int64_t binary_id, computed_ns;
	const char *method, *path, *build_id;
};

DEFINE_ROWS(stored_reports, struct stored_report)

/* The latest first, without those that are dated in the future. */
struct stored_reports store_list_reports(struct store *store);
