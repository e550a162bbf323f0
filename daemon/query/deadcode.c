/* The functions that never ran, for each selected binary. The client applies ignore files and baselines. */
#include "analysis/deadcode.h"
#include "common/units.h"
#include "daemon/query/covered.h"

static int add_binary(struct query *query, const struct stored_binary *binary, const struct store_filter *filter,
		      struct deadcode_settings settings, json_t *reports, struct error *err)
{
	CLEANUP(covered_clear) struct covered covered = { 0 };

	if (covered_load(query, binary, filter, &covered, err) < 0)
		return err->code;

	json_t *report = json_object();

	json_put(report, "path", json_text(binary->path));
	json_put(report, "build_id", json_text(binary->build_id));
	json_put(report, "executable", json_boolean(binary->executable));
	settings.identity = binary->identity;
	deadcode_report(&covered.coverage, &settings, report);
	json_array_append_new(reports, report);
	return 0;
}

/* Not by samples, or the same findings would come in another order each day. */
static int compare_binaries(const void *left, const void *right)
{
	const struct stored_binary *a = left, *b = right;
	int order = strcmp(a->path, b->path);

	return order ? order : COMPARE(b->id, a->id);
}

static int run_deadcode(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = { 0 };
	struct deadcode_settings settings = { 0 };
	struct store_filter filter = { 0 };
	const char *min_watched = "7d";
	json_auto_t *reports = json_array();

	if (query_get_text(query, "min_watched", &min_watched, err) < 0 ||
	    parse_duration(min_watched, &settings.min_watched_ns, err) < 0 ||
	    query_get_bool(query, "include_unseen", &settings.include_unseen, err) < 0 ||
	    query_get_bool(query, "others", &settings.others, err) < 0)
		return err->code;
	if (covered_select(query, &binaries, &filter, err) < 0) {
		if (err->code != -ENOENT && err->code != -ENODATA)
			return err->code;
		/* That is a lack of evidence like any other, which a gate must be able to tell from a failure. */
		json_put(result, "unmatched", json_text(err->message));
	}
	vec_sort(&binaries, compare_binaries);
	vec_each(binary, &binaries)
		if (add_binary(query, binary, &filter, settings, reports, err) < 0)
			return err->code;
	json_put(result, "report", json_text("deadcode"));
	json_put(result, "min_watched_ns", json_count(settings.min_watched_ns));
	json_put(result, "binaries", TAKE(reports));
	return 0;
}

const struct method method_deadcode = {
	.name = "deadcode",
	.selects = true,
	.params = "min_watched include_unseen others",
	.run = run_deadcode,
};
