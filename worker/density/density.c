/* Whether the profiles of a selection's binaries are dense enough to optimize with. */
#include "analysis/density/density.h"

#include "analysis/density/overlap.h"
#include "analysis/heat/function_heat.h"
#include "worker/check/check.h"
#include "worker/density/forecast.h"
#include "worker/export/contexts.h"
#include "worker/files.h"
#include "worker/heat/report.h"
#include "worker/select/current_build.h"

#define DEFAULT_CUTOFF 99
#define DEFAULT_LIMIT 10
#define MAX_LIMIT 100000
#define MAX_THRESHOLD 1e18
/* A forecast that may be this many times too low is rough. */
#define ROUGH_SPREAD 2.25
/* Of the samples in files. */
#define SIGNIFICANT_SHARE 0.05

struct request {
	const struct density_metric *metric;
	double cutoff; /* a percentage */
	double threshold;
	bool threshold_given, contexts;
	uint64_t limit;
};

static int get_positive(const struct query *query, const char *name, double max, double *value, struct error *err)
{
	const json_t *given = json_object_get(query->params, name);

	if (!given)
		return 0;
	if (json_number_value(given) <= 0 || json_number_value(given) > max)
		return error_set(err, -EUSAGE, "%s must be a number above 0 and at most %g", name, max);
	*value = json_number_value(given);
	return 0;
}

static int read_request(const struct query *query, struct request *request, struct error *err)
{
	const char *metric = NULL;

	*request = (struct request){ .cutoff = DEFAULT_CUTOFF, .limit = DEFAULT_LIMIT };
	if (query_get_text(query, "metric", &metric, err) < 0 ||
	    query_get_bool(query, "contexts", &request->contexts, err) < 0 ||
	    density_metric_find(metric
					?: request->contexts ? "llvm"
							     : NULL,
				&request->metric, err) < 0)
		return err->code;
	if (request->contexts && !streq(request->metric->name, "llvm"))
		return error_set(err, -EUSAGE, "--contexts goes only with --metric llvm");
	request->threshold = request->metric->threshold;
	request->threshold_given = json_object_get(query->params, "threshold");
	if (get_positive(query, "cutoff", 100, &request->cutoff, err) < 0 ||
	    get_positive(query, "threshold", MAX_THRESHOLD, &request->threshold, err) < 0)
		return err->code;
	return query_get_number(query, "limit", 1, MAX_LIMIT, &request->limit, err);
}

/* The functions within the cutoff that are under the threshold, from the one that sets the figure upwards. */
static void put_sparse_functions(json_t *report, const struct request *request, double threshold,
				 const struct layout *layout, const struct density_rows *rows, size_t taken)
{
	json_t *functions = json_put_array(report, "functions");
	const double total = density_total_weight(rows);
	size_t below = 0;

	for (size_t i = taken; i-- > 0 && rows->items[i].density < threshold;) {
		const struct density_row *row = &rows->items[i];

		if (!row->weight || below++ >= request->limit)
			continue;

		json_t *function = function_describe(layout, row->function);

		json_put(function, "density", json_real(row->density));
		json_put(function, "count", json_count(row->weight < 0x1p63 ? (uint64_t)row->weight : COUNT_MAX));
		json_put(function, "share", json_percent(row->weight, total));
		json_array_append_new(functions, function);
	}
	json_put(report, "hot_functions", json_count(taken));
	json_put(report, "hot_functions_below", json_count(below));
}

static json_t *share_outside_functions(const struct layout *layout, const struct counts *counts)
{
	double outside = 0;

	vec_each(entry, counts)
		if (!layout_find_function(layout, entry->from))
			outside += (double)entry->count;
	return json_percent(outside, (double)counts_total(counts));
}

/* Corrupt counts are easily dense, and must not pass a gate. */
static int check_sound(const struct selection *selection, const struct loaded *loaded, struct error *err)
{
	CLEANUP(findings_clear) struct findings findings = { 0 };

	if (check_binary(selection, loaded, COUNT_ABSURD, &findings, NULL, err) < 0)
		return err->code;

	const struct finding *error = findings_first_error(&findings, 0);
	return error ? error_set(err, -EBADMSG, "the counts cannot be trusted (%s: %s); see `profctl check`",
				 finding_name(error->id), error->message)
		     : 0;
}

/* Returns 1 if the counts are sufficient, else 0 or an error. */
static int measure(const struct selection *selection, const struct stored_binary *binary, const struct request *request,
		   json_t *report, struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	CLEANUP(program_clear) struct program program = { 0 };
	CLEANUP(density_rows_clear) struct density_rows rows = { 0 };
	CLEANUP(context_input_clear) struct context_input contexts = { 0 };

	if (binary->kind != BINARY_FILE)
		return error_set(err, -ENOTSUP, "density needs a file's code; choose a file from `profctl binaries`");
	if (files_open_binary(selection->query, binary, &loaded.file, err) < 0 ||
	    selection_load(selection, binary, &loaded, err) < 0 ||
	    program_init(&program, loaded.file, loaded.layout, err) < 0 ||
	    (request->contexts && context_input_read(selection, binary, &contexts, err) < 0) ||
	    density_measure(request->metric, &program, &loaded.profile, request->contexts ? &contexts : NULL, &rows,
			    err) < 0)
		return err->code;

	size_t taken = density_cut(&rows, request->cutoff / 100);
	if (!taken)
		return error_set(err, -ENODATA,
				 "no function has counts that this metric uses; `profctl top` shows where they are");

	enum count_kind source = profile_best_kind(&loaded.profile);
	double density = rows.items[taken - 1].density, threshold = request->threshold;
	struct sample_need need = density_predict(&rows, request->cutoff / 100, &rows.items[taken - 1], threshold);

	if (source == COUNT_IP && !request->threshold_given) {
		const struct sample_overlap estimate = sample_overlap_estimate(&loaded.profile.kinds[COUNT_IP]);

		/* So that readers who compare the density with the threshold come to the same verdict. */
		threshold = density * estimate.need.factor;
		need = estimate.need;
		json_put(report, "overlap", json_percent(estimate.overlap, 1));
		json_put(report, "wanted_overlap", json_percent(WANTED_OVERLAP, 1));
	}
	if (density >= threshold && check_sound(selection, &loaded, err) < 0)
		return err->code;
	json_put(report, "density", json_real(density));
	json_put(report, "threshold", json_real(threshold));
	json_put(report, "sufficient", json_boolean(density >= threshold));
	json_put(report, "source", json_string(source == COUNT_IP ? "ip" : "branches"));
	json_put(report, "count", json_count(binary->totals[source]));
	json_put(report, "outside_functions", share_outside_functions(loaded.layout, &loaded.profile.kinds[source]));
	put_sparse_functions(report, request, threshold, loaded.layout, &rows, taken);
	if (density >= threshold)
		return 1;
	json_put(report, "shortfall", json_real(threshold / density));
	json_put(report, "samples_factor", json_real(need.factor));
	json_put(report, "samples_factor_low", json_real(need.low));
	json_put(report, "samples_factor_high", isfinite(need.high) ? json_real(need.high) : json_null());
	json_put(report, "sparse", json_boolean(need.high > ROUGH_SPREAD * need.factor));
	json_put(report, "forecast", density_forecast(selection, binary, source, &need));
	return 0;
}

/* Returns whether the counts are sufficient. */
static bool report_binary(const struct selection *selection, const struct stored_binary *binary,
			  const struct request *request, json_t *reports)
{
	json_t *report = selection_describe(selection, binary);
	struct error err;

	json_put(report, "metric", json_string(request->metric->name));
	json_put(report, "cutoff", json_real(request->cutoff));
	json_put(report, "threshold", json_real(request->threshold));
	json_put(report, "density", json_null());
	json_put(report, "sufficient", json_false());
	json_array_append_new(reports, report);

	int r = measure(selection, binary, request, report, &err);
	if (r < 0)
		json_put(report, "reason", json_text(err.message));
	return r > 0;
}

/* The kernel, the vDSO and JIT code are nothing that a user could rebuild with this profile. */
static double file_weight(const struct selection *selection, const struct stored_binary *binary)
{
	if (binary->kind != BINARY_FILE || streq(binary->path, "[vdso]"))
		return 0;
	return binary->weights[selection->basis.samples ? COUNT_IP : COUNT_RANGE];
}

int run_density(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(selection_clear) struct selection selection = { 0 };
	struct request request;

	if (read_request(query, &request, err) < 0 || selection_resolve(query, result, &selection, err) < 0)
		return err->code;
	current_builds_rank(query, &selection.filter, &selection.binaries);
	current_builds_drop_replaced(query, &selection.binaries);

	json_t *binaries = json_array();
	double total = 0, heaviest = 0;
	bool sufficient = true;
	size_t skipped = 0;

	vec_each(binary, &selection.binaries) {
		total += file_weight(&selection, binary);
		heaviest = MAX(heaviest, file_weight(&selection, binary));
	}
	vec_each(binary, &selection.binaries) {
		double weight = file_weight(&selection, binary);
		bool named = selection.filter.binary_id || (selection.filter.process_id && binary->executable);

		/* Just after a deploy, the current build has few of its program's samples, and is the one asked about.
		 */
		vec_each(older, &selection.binaries)
			weight += weight > 0 && older->current_id == binary->id ? file_weight(&selection, older) : 0;

		if (!named && (!weight || weight < MIN(total * SIGNIFICANT_SHARE, heaviest))) {
			skipped += weight > 0;
			continue;
		}
		sufficient &= report_binary(&selection, binary, &request, binaries);
	}
	json_put(result, "sufficient", json_boolean(sufficient && json_array_size(binaries)));
	json_put(result, "binaries", binaries);
	json_put(result, "minor_binaries", json_count(skipped));
	return store_check(selection.store, err);
}
