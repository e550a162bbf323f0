/* The methods that only list what is stored. They add samples up over all events, unless one is named. */
#include "store/evidence/sightings.h"
#include "store/reports.h"
#include "worker/select/selection.h"

static int compare_shares(const void *left, const void *right)
{
	const struct stored_binary *a = left, *b = right;

	return COMPARE(b->weights[COUNT_IP], a->weights[COUNT_IP]) ?: strcmp(a->path, b->path) ?: strcmp(a->identity, b->identity);
}

int run_binaries(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	uint64_t limit = COUNT_MAX;

	if (query_get_number(query, "limit", 1, COUNT_MAX, &limit, err) < 0 ||
	    selector_read(query, &selection.filter, err) < 0)
		return err->code;
	store_read_binaries(query->store, &selection.filter, &selection.binaries);

	/* The periods of different events have nothing in common, so over several a share is one of raw counts. */
	CLEANUP(stored_events_clear) struct stored_events events = store_read_events(query->store, &selection.filter);
	const bool weighted = events.count == 1;
	const enum count_kind kind = events.count && events.items->samples ? COUNT_IP : COUNT_RANGE;

	if (weighted)
		selection_warn_of_periods(query, &selection);
	vec_each(binary, &selection.binaries) {
		binary->weights[COUNT_IP] = weighted ? binary->weights[kind] : (double)binary->totals[kind];
		selection.weight += binary->weights[COUNT_IP];
	}
	vec_sort(&selection.binaries, compare_shares);

	json_t *binaries = json_put_array(result, "binaries");
	for (size_t i = 0; i < MIN(selection.binaries.count, limit); i++)
		json_array_append_new(binaries, selection_describe(&selection, &selection.binaries.items[i]));
	return 0;
}

static json_t *number_or_null(struct nullable number)
{
	return number.known ? json_integer(number.value) : json_null();
}

static json_t *time_or_null(struct nullable time_ns)
{
	return time_ns.known ? json_time(time_ns.value) : json_null();
}

int run_processes(struct query *query, json_t *result, struct error *err)
{
	struct store_filter filter;
	uint64_t limit = COUNT_MAX;

	if (query_get_number(query, "limit", 1, COUNT_MAX, &limit, err) < 0 || selector_read(query, &filter, err) < 0)
		return err->code;

	CLEANUP(stored_processes_clear)
	struct stored_processes processes = store_read_processes(query->store, &filter, limit);
	json_t *list = json_put_array(result, "processes");

	vec_each(p, &processes)
		json_array_append_new(list, json_pack("{so ss? so ss? ss? ss? ss? so so ss? ss? ss? ss? ss?}", "pid",
						      number_or_null(p->pid), "comm", p->comm, "uid",
						      number_or_null(p->uid), "cgroup", p->cgroup, "unit", p->unit,
						      "executable", p->executable, "host", p->host, "samples",
						      json_count(p->samples), "started", time_or_null(p->started_ns),
						      "container_id", p->container_id, "container", p->container,
						      "image", p->image, "pod", p->pod, "namespace", p->namespace));
	return 0;
}

int run_hosts(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(stored_hosts_clear) struct stored_hosts hosts = store_read_hosts(query->store);
	json_t *list = json_put_array(result, "hosts");

	vec_each(host, &hosts)
		json_array_append_new(list, json_pack("{ss ss so so so so so}", "host_id", host->id, "host_name",
						      host->name, "samples", json_count(host->samples), "binaries",
						      json_count(host->binaries), "watched", json_count(host->watched),
						      "since", time_or_null(host->since_ns), "until",
						      time_or_null(host->until_ns)));
	return 0;
}

/* A row for each item of the list in the method's recent reports, with the binary, the time and the item's `fields`. */
static json_t *digest_reports(struct store *store, const struct stored_reports *reports, const char *method,
			      const char *list, const char *const *fields)
{
	json_t *rows = json_array(), *item;
	size_t i;

	vec_each(report, reports) {
		CLEANUP(freep) char *text = NULL;

		if (!streq(report->method, method) || report->computed_ns < clock_wall_ns() - 2 * NS_PER_DAY)
			continue;
		store_read_report(store, report->binary_id, method, &text);

		json_auto_t *reply = json_loads(text, 0, NULL);
		json_array_foreach(json_object_get(json_object_get(reply, "result"), list), i, item) {
			json_t *row =
				json_pack("{ss so}", "path", report->path, "computed", json_time(report->computed_ns));

			for (const char *const *field = fields; *field; field++)
				json_object_set(row, *field, json_object_get(item, *field) ?: json_null());
			json_array_append_new(rows, row);
		}
	}
	return rows;
}

static void put_totals(struct store *store, json_t *result)
{
	const struct store_totals totals = store_read_totals(store);
	json_t *accounting = json_object();

	json_put(result, "samples", json_count(totals.samples));
	json_put_tallies(result, totals.tallies);
	json_put_samples_in(accounting, totals.samples_in);
	json_put(result, "accounting", accounting);
	json_put(result, "database",
		 json_pack("{so so so so so so so}", "path", json_text(store_path(store)), "bytes",
			   json_count(totals.bytes), "format", json_count(totals.format), "binaries",
			   json_count(totals.binaries), "processes", json_count(totals.processes), "since",
			   time_or_null(totals.since_ns), "until", time_or_null(totals.until_ns)));
}

int run_status(struct query *query, json_t *result, struct error *err)
{
	json_t *daemon = json_object_get(query->daemon, "collector");
	CLEANUP(stored_events_clear) struct stored_events events = store_list_events(query->store);
	CLEANUP(binary_matches_clear) struct binary_matches unreadable = store_list_unreadable(query->store);
	CLEANUP(stored_reports_clear) struct stored_reports reports = store_list_reports(query->store);
	const struct stored_event busiest = events.count ? events.items[0] : (struct stored_event){ .name = "" };
	const char *stored_mode = busiest.has_branches ? "branches" : "ip";
	json_t *list;

	put_totals(query->store, result);
	list = json_put_array(result, "events");
	vec_each(event, &events)
		json_array_append_new(list, json_pack("{ss so si}", "name", event->name, "samples",
						      json_count(event->samples), "branches", event->has_branches));
	json_put(result, "event", json_text(daemon ? json_get_text(daemon, "event") : busiest.name));
	json_put(result, "mode", json_text(daemon ? json_get_text(daemon, "mode") : stored_mode));
	list = json_put_array(result, "unreadable_function_tables");
	vec_each(binary, &unreadable)
		json_array_append_new(list, json_pack("{ss ss}", "path", binary->path, "build_id", binary->build_id));
	list = json_put_array(result, "reports");
	vec_each(report, &reports)
		json_array_append_new(list, json_pack("{ss ss ss so}", "method", report->method, "path", report->path,
						      "build_id", report->build_id, "computed",
						      json_time(report->computed_ns)));
	json_put(result, "density",
		 digest_reports(query->store, &reports, "density", "binaries",
				(const char *[]){ "density", "threshold", "sufficient", NULL }));
	json_put(result, "findings",
		 digest_reports(query->store, &reports, "check", "findings",
				(const char *[]){ "id", "severity", "message", NULL }));
	json_put(result, "watches", json_incref(json_object_get(query->daemon, "watches")) ?: json_array());
	json_object_set(result, "daemon", daemon ? daemon : json_null());
	return 0;
}
