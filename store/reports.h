/* The latest scheduled report of each kind on each busy binary. */
#pragma once

#include "common/base/vec.h"
#include "common/base/wire/json.h"
#include "store/store.h"

/*
 * [{id, identity, stamp}] of those among the `limit` most sampled binaries of that UTC day and the next whose
 * counts have changed since the method's report was stored: at all, or else by a fifth of their sum.
 */
json_t *store_stale_reports(struct store *store, const char *method, int64_t since_day, int limit, bool any_change);
void store_put_report(struct store *store, int64_t binary_id, const char *method, const char *stamp,
		      const struct bytes *reply);
/* When the report was computed, or 0 if there is none. `ret_result` may be NULL; it gets NULL for a damaged reply. */
int64_t store_read_report(struct store *store, int64_t binary_id, const char *method, json_t **ret_result);
/* [{method, path, build_id, computed}] */
json_t *store_list_reports(struct store *store);
/* [{path, computed, result}] of the method's reports that were computed in that period, the latest first. */
json_t *store_recent_reports(struct store *store, const char *method, int64_t since_ns, int64_t until_ns);
