/* The functions that never ran, for each selected program. The client applies ignore files and baselines. */
#include "analysis/deadcode.h"
#include "common/units.h"
#include "daemon/query/builds.h"

struct reporting {
	struct query *query;
	struct store_filter filter;
	struct deadcode_settings settings;
	bool one_build;
	struct map followed; /* the ids of the builds that a report has covered */
	VEC(json_t *) reports;
};

static void reporting_clear(struct reporting *reporting)
{
	map_clear(&reporting->followed);
	vec_each(report, &reporting->reports)
		json_decref(*report);
	vec_clear(&reporting->reports);
}

static int add_binary(struct reporting *reporting, const struct stored_binary *binary, struct error *err)
{
	CLEANUP(covered_clear) struct covered covered = { 0 };

	if (covered_load(reporting->query, binary, &reporting->filter, &covered, err) < 0)
		return err->code;
	if (!reporting->one_build &&
	    builds_follow(reporting->query, binary, &reporting->filter, &covered, &reporting->followed, err) < 0)
		return err->code;

	json_t *report = json_object();

	json_put(report, "path", json_text(binary->path));
	json_put(report, "build_id", json_text(binary->build_id));
	json_put(report, "executable", json_boolean(binary->executable));
	reporting->settings.identity = binary->identity;
	deadcode_report(&covered.coverage, &reporting->settings, report);
	vec_push(&reporting->reports, report);
	return 0;
}

/* Not by samples, or the same findings would come in another order each day. */
static int compare_reports(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

	return strcmp(json_get_text(a, "path"), json_get_text(b, "path"))
		       ?: strcmp(json_get_text(a, "build_id"), json_get_text(b, "build_id"));
}

static int read_params(struct query *query, struct reporting *reporting, struct error *err)
{
	const char *min_watched = "7d";

	if (query_get_text(query, "min_watched", &min_watched, err) < 0 ||
	    parse_duration(min_watched, &reporting->settings.min_watched_ns, err) < 0 ||
	    query_get_bool(query, "include_unseen", &reporting->settings.include_unseen, err) < 0 ||
	    query_get_bool(query, "others", &reporting->settings.others, err) < 0 ||
	    query_get_bool(query, "one_build", &reporting->one_build, err) < 0)
		return err->code;
	return 0;
}

static int run_deadcode(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = { 0 };
	CLEANUP(reporting_clear) struct reporting reporting = { query };

	if (read_params(query, &reporting, err) < 0)
		return err->code;
	if ((reporting.one_build ? covered_select : builds_select)(query, &binaries, &reporting.filter, err) < 0) {
		if (err->code != -ENOENT && err->code != -ENODATA)
			return err->code;
		/* That is a lack of evidence like any other, which a gate must be able to tell from a failure. */
		json_put(result, "unmatched", json_text(err->message));
	}
	vec_each(binary, &binaries)
		if (!map_get(&reporting.followed, (uint64_t)binary->id) && add_binary(&reporting, binary, err) < 0)
			return err->code;

	json_t *reports = json_array();
	vec_sort(&reporting.reports, compare_reports);
	vec_each(report, &reporting.reports)
		json_array_append(reports, *report);
	json_put(result, "report", json_text("deadcode"));
	json_put(result, "min_watched_ns", json_count(reporting.settings.min_watched_ns));
	json_put(result, "binaries", reports);
	return 0;
}

const struct method method_deadcode = {
	.name = "deadcode",
	.selects = true,
	.params = "min_watched include_unseen others one_build",
	.run = run_deadcode,
};
