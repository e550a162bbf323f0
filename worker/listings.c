/* The methods that only list what is stored. They add samples up over all events, unless one is named. */
#include "common/base/text/quantity.h"
#include "store/evidence/sightings.h"
#include "store/reports.h"
#include "worker/select/selection.h"

static int compare_shares(const void *left, const void *right)
{
	const struct stored_binary *a = left, *b = right;

	return COMPARE(b->weights[COUNT_IP], a->weights[COUNT_IP]) ?: strcmp(a->path, b->path) ?: strcmp(a->identity, b->identity);
}

static int run_binaries(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	uint64_t limit = COUNT_MAX;

	if (query_get_number(query, "limit", 1, COUNT_MAX, &limit, err) < 0 ||
	    selector_read(query, &selection.filter, err) < 0)
		return err->code;
	store_read_binaries(query->store, &selection.filter, &selection.binaries);

	/* The periods of different events have nothing in common, so over several a share is one of raw counts. */
	json_auto_t *events = store_read_events(query->store, &selection.filter);
	const bool weighted = json_array_size(events) == 1;
	const enum count_kind kind = json_get_count(json_array_get(events, 0), "samples") ? COUNT_IP : COUNT_RANGE;

	if (weighted)
		selection_warn_of_periods(query, &selection);
	vec_each(binary, &selection.binaries) {
		binary->weights[COUNT_IP] = weighted ? binary->weights[kind] : (double)binary->totals[kind];
		selection.weight += binary->weights[COUNT_IP];
	}
	vec_sort(&selection.binaries, compare_shares);

	json_t *binaries = json_array();
	for (size_t i = 0; i < MIN(selection.binaries.count, limit); i++)
		json_array_append_new(binaries, selection_describe(&selection, &selection.binaries.items[i]));
	json_put(result, "binaries", binaries);
	return 0;
}

static int run_processes(struct query *query, json_t *result, struct error *err)
{
	struct store_filter filter;
	uint64_t limit = COUNT_MAX;

	if (query_get_number(query, "limit", 1, COUNT_MAX, &limit, err) < 0 || selector_read(query, &filter, err) < 0)
		return err->code;
	json_put(result, "processes", store_read_processes(query->store, &filter, limit));
	return 0;
}

static int run_hosts(struct query *query, json_t *result, struct error *err)
{
	json_put(result, "hosts", store_read_hosts(query->store));
	return 0;
}

/* A row for each item of the list in the method's recent reports, with the binary, the time and the item's `fields`. */
static json_t *digest_reports(struct store *store, const char *method, const char *list, const char *const *fields)
{
	const int64_t now_ns = clock_wall_ns();
	json_auto_t *reports = store_recent_reports(store, method, now_ns - 2 * NS_PER_DAY, now_ns + CLOCK_SKEW_NS);
	json_t *rows = json_array(), *report, *item;
	size_t i, j;

	json_array_foreach(reports, i, report) {
		json_array_foreach(json_object_get(json_object_get(report, "result"), list), j, item) {
			json_t *row = json_copy(report);

			json_object_del(row, "result");
			for (const char *const *field = fields; *field; field++)
				json_object_set(row, *field, json_object_get(item, *field) ?: json_null());
			json_array_append_new(rows, row);
		}
	}
	return rows;
}

static int run_status(struct query *query, json_t *result, struct error *err)
{
	json_t *daemon = json_object_get(query->daemon, "collector");

	store_read_totals(query->store, result);

	const json_t *busiest = json_array_get(json_object_get(result, "events"), 0);
	const char *stored_mode = json_get_count(busiest, "branches") ? "branches" : "ip";
	json_put(result, "event", json_text(daemon ? json_get_text(daemon, "event") : json_get_text(busiest, "name")));
	json_put(result, "mode", json_text(daemon ? json_get_text(daemon, "mode") : stored_mode));
	json_put(result, "unreadable_function_tables", store_list_unreadable(query->store));
	json_put(result, "reports", store_list_reports(query->store));
	json_put(result, "density",
		 digest_reports(query->store, "density", "binaries",
				(const char *[]){ "density", "threshold", "sufficient", NULL }));
	json_put(result, "findings",
		 digest_reports(query->store, "check", "findings",
				(const char *[]){ "id", "severity", "message", NULL }));
	json_put(result, "watches", json_incref(json_object_get(query->daemon, "watches")) ?: json_array());
	json_object_set(result, "daemon", daemon ? daemon : json_null());
	return 0;
}

const struct method method_binaries = { .name = "binaries", .selects = true, .params = "limit", .run = run_binaries };
const struct method method_processes = {
	.name = "processes", .selects = true, .params = "limit", .run = run_processes
};
const struct method method_status = { .name = "status", .run = run_status };
const struct method method_hosts = { .name = "hosts", .run = run_hosts };
