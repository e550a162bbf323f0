/* Heatmaps of a selection: the request, and the reply for each binary. */
#include "common/base/side_job.h"
#include "common/base/text/quantity.h"
#include "worker/heat/job.h"
#include "worker/select/current_build.h"

#define MAX_REPLY_BINARIES 256
#define MAX_REPLY_BUCKETS 1000000
/* Fewer are summed up too soon to be worth a thread. */
#define THREADED_MIN_BUCKETS 4096
#define MAX_LINE_SIZE 4096
#define MAX_SCREEN_SIDE 1000
#define MIN_AUTOMATIC_BLOCK_BYTES 16

void heatmap_job_clear(struct heatmap_job *job)
{
	selection_clear(&job->selection);
	vec_each(part, &job->parts)
		json_decref(part->report);
	parts_clear(&job->parts);
}

static int parse_request(const struct query *query, struct heatmap_request *request, struct error *err)
{
	const struct query margins = { .params = json_object_get(query->params, "margins") };
	const char *sizes = NULL;

	*request = (struct heatmap_request){
		.sizes = DEFAULT_BLOCK_SIZES, .window = WHOLE_ADDRESS_SPACE, .rows = 50, .margins.map = 1
	};
	if (query_get_text(query, "block_size", &sizes, err) < 0 ||
	    (sizes && block_sizes_parse(sizes, &request->sizes, err) < 0) ||
	    query_get_address(query, "min_address", &request->window.first, err) < 0 ||
	    query_get_address(query, "max_address", &request->window.last, err) < 0 ||
	    query_get_text(query, "function", &request->function, err) < 0 ||
	    query_get_bool(query, "single", &request->single, err) < 0 ||
	    query_get_bool(query, "packed", &request->packed, err) < 0 ||
	    query_get_bool(query, "never_ran", &request->never_ran, err) < 0 ||
	    query_get_bool(query, "stored", &request->stored, err) < 0 ||
	    query_get_number(query, "columns", 1, MAX_SCREEN_SIDE, &request->columns, err) < 0 ||
	    query_get_number(query, "rows", 1, MAX_SCREEN_SIDE, &request->rows, err) < 0 ||
	    query_get_number(&margins, "map", 0, MAX_SCREEN_SIDE, &request->margins.map, err) < 0 ||
	    query_get_number(&margins, "branches", 0, MAX_SCREEN_SIDE, &request->margins.branches, err) < 0 ||
	    query_get_number(&margins, "single", 0, MAX_SCREEN_SIDE, &request->margins.single, err) < 0 ||
	    query_get_number(&margins, "note", 0, MAX_SCREEN_SIDE, &request->margins.note, err) < 0 ||
	    query_get_number(query, "line_size", 1, MAX_LINE_SIZE, &request->line_size, err) < 0)
		return err->code;
	request->sizes_given = sizes;
	if (request->stored)
		return heatmap_check_stored_request(query, err);
	if (request->window.first > request->window.last)
		return error_set(err, -EUSAGE, "--min-address %s is above --max-address %s; swap them",
				 format_address(request->window.first).text, format_address(request->window.last).text);
	if (request->function && !*request->function)
		return error_set(err, -EUSAGE, "--function needs a name; `profctl top` lists some");
	return 0;
}

/* Shares rest on IP samples. Only a selection without any, such as pre-aggregated input, falls back on ranges. */
void heatmap_list_parts(struct heatmap_job *job)
{
	enum count_kind kind = job->selection.basis.samples ? COUNT_IP : COUNT_RANGE;
	double whole = 0;

	vec_each(binary, &job->selection.binaries)
		whole += binary->weights[kind];
	vec_each(binary, &job->selection.binaries)
		vec_push(&job->parts, (struct part){ binary, whole > 0 ? 100 * binary->weights[kind] / whole : 0 });
}

int heatmap_add_views(const struct heatmap_request *request, const struct heatmap_subject *subject, unsigned rows,
		      json_t *report, struct error *err)
{
	size_t count = !subject->map->buckets.count ? 0 : request->sizes_given ? request->sizes.count : 1;
	struct heatmap_subject drawn = *subject;
	json_t *views = json_put_array(report, "views");
	int used = 0;

	/* As shares of the selection, nearly all the cells of one function would have the lowest level. */
	if (request->function && count && subject->heat->weight > 0)
		drawn.share = 100 * (1 + subject->heat->left_out_weight / subject->heat->weight);
	for (size_t i = 0; i < count; i++) {
		struct view_request view_request = {
			.columns = (unsigned)request->columns,
			.line_size = (unsigned)request->line_size,
			.rows = request->sizes_given ? HEATMAP_MAX_VIEW_ROWS : rows,
			.block_size = request->sizes_given ? request->sizes.bytes[i] : 0,
			.min_block_size = request->function ? 1
					  : request->stored ? subject->map->block_size
							    : MIN_AUTOMATIC_BLOCK_BYTES,
			.nameless = request->function,
		};
		json_t *view;

		used = heatmap_view(&drawn, view_request, &view, err);
		if (used < 0)
			return used;
		json_array_append_new(views, view);
	}
	return used;
}

/* Scaled to sum to the counts. */
static json_t *list_weights(const struct heatmap *map)
{
	const double scale = map->weight > 0 ? (double)map->count / map->weight : 0;
	json_t *weights = json_array();

	vec_each(bucket, &map->buckets)
		json_array_append_new(weights, json_real(bucket->weight * scale));
	return weights;
}

/* Fails with -EMSGSIZE if the reply has no room for them. */
static int add_buckets(struct heatmap_job *job, const struct heatmap_subject *subject, json_t *report,
		       struct error *err)
{
	const struct block_sizes *sizes = &job->request.sizes;

	job->buckets += subject->map->buckets.count;
	for (size_t i = 1; i < sizes->count; i++) {
		CLEANUP(heatmap_clear) struct heatmap zoomed;

		heatmap_zoom(subject->map, sizes->bytes[i], &zoomed);
		job->buckets += zoomed.buckets.count;
	}
	if (job->buckets > MAX_REPLY_BUCKETS)
		return error_set(err, -EMSGSIZE,
				 "a reply holds at most %s buckets; raise --block-size, or narrow it with --binary or "
				 "--min-address and --max-address",
				 format_count(MAX_REPLY_BUCKETS).text);
	heatmap_report_buckets(subject, sizes, report);
	if (job->weighted && !subject->packed)
		json_put(report, "weights", list_weights(subject->map));
	return 0;
}

struct summary {
	const struct heatmap_subject *subject;
	json_t *report;
	struct error failure;
};

static void summarize(void *context)
{
	struct summary *summary = context;

	heatmap_report_summary(summary->subject, summary->report, &summary->failure);
}

/* A binary without addresses gets the same fields, empty. */
int heatmap_describe_part(struct heatmap_job *job, struct part *part, unsigned rows, struct error *err)
{
	if (job->request.stored)
		return heatmap_describe_stored(job, part, rows, err);

	json_auto_t *report = selection_describe(&job->selection, part->binary);
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };
	CLEANUP(code_states_clear) struct code_states states = { 0 };
	const char *addresses = "none";

	if (!has_addresses(part->binary))
		loaded.layout = layout_new();
	else if (selection_load(&job->selection, part->binary, &loaded, err) < 0)
		return err->code;
	else
		addresses = heatmap_address_kind(part->binary, loaded.layout);
	json_put(report, "share", json_percent(part->share, 100));
	json_put(report, "addresses", json_text(addresses));
	heat_collect(&loaded.profile, job->request.window, &heat);
	if (job->request.never_ran && job->request.columns && streq(addresses, "link-time"))
		states = code_states_load(job->query, part->binary, &job->selection.filter);

	struct heatmap_subject subject = { .layout = loaded.layout,
					   .heat = &heat,
					   .map = &map,
					   .share = part->share,
					   .packed = job->request.packed,
					   .states = &states };

	if (heatmap_build(&heat, job->request.sizes.bytes[0], &map, err) < 0)
		return err->code;

	json_auto_t *details = json_object();
	struct summary summary = { &subject, report };
	struct side_job summing = { summarize, &summary };

	if (map.buckets.count >= THREADED_MIN_BUCKETS)
		side_job_start(&summing);

	int r = job->request.columns ? heatmap_add_views(&job->request, &subject, rows, details, err)
				     : add_buckets(job, &subject, details, err);

	side_job_finish(&summing);
	if (summary.failure.code)
		return (*err = summary.failure).code;
	if (r < 0)
		return r;
	json_object_update(report, details);
	part->rows = r;
	part->report = TAKE(report);
	return 0;
}

static int describe_in_full(struct heatmap_job *job, struct error *err)
{
	size_t described = 0;

	vec_each(part, &job->parts) {
		if (described == MAX_REPLY_BINARIES || job->buckets > MAX_REPLY_BUCKETS)
			break;
		if (job->request.columns && has_addresses(part->binary))
			continue;

		int r = heatmap_describe_part(job, part, 0, err);

		if (r == -EMSGSIZE && described)
			query_warn(job->query, "%s and the binaries after it are summed in `rest`: %s",
				   part->binary->path, err->message);
		else if (r < 0)
			return r;
		described++;
	}
	return 0;
}

void heatmap_put_reports(const struct heatmap_job *job, json_t *result)
{
	json_t *reports = json_put_array(result, "binaries");
	uint64_t rest_binaries = 0, rest_samples = 0;
	double rest_share = 0;

	vec_each(part, &job->parts) {
		if (part->report) {
			json_array_append(reports, part->report);
			continue;
		}
		rest_binaries++;
		rest_samples = count_add(rest_samples, part->binary->totals[COUNT_IP]);
		rest_share += part->share;
	}
	json_put(result, "rest",
		 json_pack("{so so so}", "binaries", json_count(rest_binaries), "samples", json_count(rest_samples),
			   "share", json_percent(rest_share, 100)));
}

/* Whether shares differ from ratios of samples: between binaries, or else within the first, if rates were mixed. */
static int detect_weighting(struct heatmap_job *job, struct error *err)
{
	const struct selection *selection = &job->selection;
	struct store_filter filter = selection->filter;
	CLEANUP(profile_clear) struct profile profile = { 0 };

	vec_each(binary, &selection->binaries)
		job->weighted |=
			selection_period_differs(selection, binary->weights[COUNT_IP], binary->totals[COUNT_IP]);
	if (job->weighted || !job->parts.count || selection->basis.period.frequency_hz)
		return 0;
	filter.binary_id = job->parts.items->binary->id;
	filter.unwanted[COUNT_RANGE] = filter.unwanted[COUNT_STACK_END] = true;
	store_read_profile(selection->store, &filter, &profile);
	if (store_check(selection->store, err) < 0)
		return err->code;
	vec_each(sample, &profile.kinds[COUNT_IP])
		job->weighted |= selection_period_differs(selection, sample->weight, sample->count);
	return 0;
}

int run_heatmap(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(heatmap_job_clear) struct heatmap_job job = { .query = query };
	const struct heatmap_request *request = &job.request;

	if (parse_request(query, &job.request, err) < 0 || selection_resolve(query, result, &job.selection, err) < 0)
		return err->code;
	current_builds_rank(query, &job.selection.filter, &job.selection.binaries);
	job.selection.filter.unwanted[COUNT_BRANCH] = true;
	heatmap_list_parts(&job);
	if ((request->stored && heatmap_choose_stored(&job, err) < 0) ||
	    (request->function && heatmap_choose_function(&job, err) < 0) ||
	    (request->single && heatmap_choose_single(&job, err) < 0) ||
	    (!request->stored && detect_weighting(&job, err) < 0))
		return err->code;
	if (request->stored)
		json_object_del(result, "basis"); /* each stored map has its own */
	else
		json_put(result, "weighted", json_boolean(job.weighted));
	if (request->function)
		json_put(result, "function", json_text(request->function));
	if (is_narrowed(request->window)) {
		json_put(result, "min_address", json_address(request->window.first));
		json_put(result, "max_address", json_address(request->window.last));
	}
	if (request->columns)
		json_put(result, "scale", heatmap_view_scale());
	if ((request->columns && heatmap_fill_screen(&job, err) < 0) || describe_in_full(&job, err) < 0)
		return err->code;
	heatmap_put_reports(&job, result);
	return 0;
}
