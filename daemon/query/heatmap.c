/* Heatmaps of a selection: which binaries get a map, and how much of a screen each gets. */
#include <math.h>

#include "analysis/function_heat.h"
#include "analysis/heatmap_report.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/query/selection.h"

#define MAX_REPLY_BINARIES 256
#define MAX_REPLY_BUCKETS 1000000
#define MAX_LINE_SIZE 4096
#define MAX_SCREEN_SIDE 1000
#define LISTED_CANDIDATES 4

/* On a screen, a binary below this percentage is only summed with the rest. */
#define MIN_DRAWN_SHARE 0.5
#define MAX_DRAWN_BINARIES 12
#define MIN_MAP_ROWS 2
/* The lines that the client adds: around all the maps, to each, and to one that is alone and so has tables. */
#define FRAME_LINES 8
#define HEADING_LINES 2
#define TABLE_LINES 4
/* On a narrower screen the text around the maps wraps. */
#define FRAME_COLUMNS 80
#define WRAPPED_LINES 4

struct request {
	struct block_sizes sizes;
	bool sizes_given, single;
	struct address_window window;
	const char *function;
	uint64_t columns, rows, line_size; /* columns is 0 unless the reply is for a screen */
};

struct part {
	const struct stored_binary *binary;
	double share;
};

DEFINE_VEC(parts, struct part)

struct job {
	struct query *query;
	struct request request;
	struct selection selection;
	struct parts parts;
	uint64_t buckets; /* in the reply so far */
};

static void job_clear(struct job *job)
{
	selection_clear(&job->selection);
	parts_clear(&job->parts);
}

static int parse_request(const struct query *query, struct request *request, struct error *err)
{
	const char *sizes = NULL;

	*request = (struct request){ .sizes = DEFAULT_BLOCK_SIZES, .window = WHOLE_ADDRESS_SPACE, .rows = 50 };
	if (query_get_text(query, "block_size", &sizes, err) < 0 ||
	    (sizes && block_sizes_parse(sizes, &request->sizes, err) < 0) ||
	    query_get_address(query, "min_address", &request->window.first, err) < 0 ||
	    query_get_address(query, "max_address", &request->window.last, err) < 0 ||
	    query_get_text(query, "function", &request->function, err) < 0 ||
	    query_get_bool(query, "single", &request->single, err) < 0 ||
	    query_get_number(query, "columns", 1, MAX_SCREEN_SIDE, &request->columns, err) < 0 ||
	    query_get_number(query, "rows", 1, MAX_SCREEN_SIDE, &request->rows, err) < 0 ||
	    query_get_number(query, "line_size", 1, MAX_LINE_SIZE, &request->line_size, err) < 0)
		return err->code;
	request->sizes_given = sizes;
	if (request->window.first > request->window.last)
		return error_set(err, -EUSAGE, "--min-address %s is above --max-address %s; swap them",
				 format_address(request->window.first).text, format_address(request->window.last).text);
	if (request->function && !*request->function)
		return error_set(err, -EUSAGE, "--function needs a name; `profctl top` lists some");
	return 0;
}

static bool has_addresses(const struct stored_binary *binary)
{
	return binary->kind == BINARY_FILE || binary->kind == BINARY_KERNEL;
}

/* Shares rest on IP samples. Only a selection without any, such as pre-aggregated input, falls back on ranges. */
static void list_parts(struct job *job)
{
	enum count_kind kind = job->selection.samples ? COUNT_IP : COUNT_RANGE;
	double whole = 0;

	vec_each(binary, &job->selection.binaries)
		whole += binary->weights[kind];
	vec_each(binary, &job->selection.binaries)
		vec_push(&job->parts, (struct part){ binary, whole > 0 ? 100 * binary->weights[kind] / whole : 0 });
}

static void keep_only(struct job *job, const struct part *part)
{
	job->parts.items[0] = *part;
	job->parts.count = 1;
}

struct function_matches {
	size_t count;
	const struct part *part;
	struct address_window window;
	char list[800];
	char *suggestion;
};

static void function_matches_clear(struct function_matches *matches)
{
	free(matches->suggestion);
}

/* Only hot functions are worth suggesting, and there are few enough of them to compare with. */
static char *suggest_function(const struct layout *layout, const struct profile *profile, const char *typed)
{
	CLEANUP(function_heats_clear)
	struct function_heats hottest = function_heat_hottest(layout, &profile->kinds[COUNT_IP], 1000);
	struct suggestion suggestion = { .typed = typed };

	vec_each(heat, &hottest)
		if (heat->function && heat->function->name)
			suggestion_offer(&suggestion, layout_string(layout, heat->function->name));
	return suggestion.best ? xasprintf("did you mean '%s'? ", suggestion.best) : NULL;
}

static int match_function(const struct job *job, const struct part *part, struct function_matches *matches,
			  struct error *err)
{
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(profile_clear) struct profile profile = { 0 };

	if (selection_load(&job->selection, part->binary, &layout, &profile, err) < 0)
		return err->code;

	CLEANUP(function_list_clear) struct function_list found = function_search(layout, job->request.function);

	vec_each(each, &found) {
		const struct function *function = *each;
		uint64_t last = function->vaddr + MIN(MAX(function->size, 1) - 1, UINT64_MAX - function->vaddr);
		size_t used = strlen(matches->list);

		if (last < job->request.window.first || function->vaddr > job->request.window.last)
			continue;
		matches->part = part;
		matches->window = (struct address_window){ function->vaddr, last };
		if (matches->count++ >= LISTED_CANDIDATES)
			continue;

		CLEANUP(freep) char *label = layout_function_label(layout, function);

		snprintf(matches->list + used, sizeof(matches->list) - used, "%s%.100s in %.50s at %s-%s",
			 used ? "; " : "", label, text_basename(part->binary->path),
			 format_address(function->vaddr).text, format_address(last).text);
	}
	if (!matches->count && !matches->suggestion)
		matches->suggestion = suggest_function(layout, &profile, job->request.function);
	return 0;
}

static bool is_narrowed(struct address_window window)
{
	return window.first > 0 || window.last < UINT64_MAX;
}

/* Narrows the job to the one function of that name among the addresses asked for. */
static int choose_function(struct job *job, struct error *err)
{
	CLEANUP(function_matches_clear) struct function_matches matches = { 0 };
	struct address_window *window = &job->request.window;

	vec_each(part, &job->parts)
		if (has_addresses(part->binary) && match_function(job, part, &matches, err) < 0)
			return err->code;
	if (!matches.count)
		return error_set(err, -ENOENT,
				 "no selected binary has a function '%.300s'%s; %s`profctl top` lists the hot ones",
				 job->request.function, is_narrowed(*window) ? " at those addresses" : "",
				 matches.suggestion ? matches.suggestion : "");
	if (matches.count > 1)
		return error_set(
			err, -ENOTUNIQ,
			"'%.60s' is ambiguous: %zu functions have that name (%s%s); choose with the full name, "
			"--binary, or --min-address and --max-address",
			job->request.function, matches.count, matches.list,
			matches.count > LISTED_CANDIDATES ? "; ..." : "");
	*window = (struct address_window){ MAX(window->first, matches.window.first),
					   MIN(window->last, matches.window.last) };
	keep_only(job, matches.part);
	return 0;
}

/* Narrows the job to the only binary, or else to the only executable. */
static int choose_single(struct job *job, struct error *err)
{
	const struct part *file = NULL, *executable = NULL;
	size_t files = 0, executables = 0;

	vec_each(part, &job->parts) {
		if (!has_addresses(part->binary))
			continue;
		if (!files++)
			file = part;
		if (part->binary->executable && !executables++)
			executable = part;
	}
	if (!file)
		return error_set(
			err, -ENODATA,
			"the selected samples have no addresses to map; choose a file from `profctl binaries`");
	if (files > 1 && executables != 1)
		return error_set(err, -ENOTUNIQ,
				 "this format describes one binary and %zu are selected; choose with --pid, or with "
				 "--binary (the first is %s)",
				 files, file->binary->path);
	keep_only(job, files == 1 ? file : executable);
	return 0;
}

static int add_views(const struct request *request, const struct heatmap_subject *subject, unsigned rows,
		     json_t *report, struct error *err)
{
	size_t count = !subject->map->buckets.count ? 0 : request->sizes_given ? request->sizes.count : 1;
	json_t *views = json_array();

	json_put(report, "views", views);
	for (size_t i = 0; i < count; i++) {
		struct view_request view_request = {
			.columns = (unsigned)request->columns,
			.line_size = (unsigned)request->line_size,
			.rows = request->sizes_given ? HEATMAP_MAX_VIEW_ROWS : rows,
			.block_size = request->sizes_given ? request->sizes.bytes[i] : 0,
		};
		json_t *view;

		if (heatmap_view(subject, view_request, &view, err) < 0)
			return err->code;
		json_array_append_new(views, view);
	}
	return 0;
}

/* Fails with -EMSGSIZE if the reply has no room for them. */
static int add_buckets(struct job *job, const struct heatmap_subject *subject, json_t *report, struct error *err)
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
	return 0;
}

/* `rows` is the binary's part of the screen. One without addresses gets the same fields, empty. */
static int describe_part(struct job *job, const struct part *part, unsigned rows, json_t **ret, struct error *err)
{
	json_auto_t *report = selection_describe(&job->selection, part->binary);
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(profile_clear) struct profile profile = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };
	const char *addresses = "none";

	if (!has_addresses(part->binary))
		layout = layout_new();
	else if (selection_load(&job->selection, part->binary, &layout, &profile, err) < 0)
		return err->code;
	else
		addresses = part->binary->kind == BINARY_KERNEL ? "runtime"
			    : layout->segments.count		? "link-time"
								: "file-offsets";
	json_put(report, "share", json_percent(part->share, 100));
	json_put(report, "addresses", json_text(addresses));
	heat_collect(&profile, job->request.window, &heat);

	struct heatmap_subject subject = { .layout = layout, .heat = &heat, .map = &map, .share = part->share };

	if (heatmap_build(&heat, job->request.sizes.bytes[0], &map, err) < 0 ||
	    heatmap_report_summary(&subject, report, err) < 0)
		return err->code;

	int r = job->request.columns ? add_views(&job->request, &subject, rows, report, err)
				     : add_buckets(job, &subject, report, err);

	if (r < 0)
		return r;
	*ret = TAKE(report);
	return 0;
}

/* Hotter binaries get more rows, but less than in proportion, and the first is the one that was asked about. */
static double claim_on_rows(const struct job *job, const struct part *part)
{
	return sqrt(part->share + 1) * (part == job->parts.items ? 2 : 1);
}

struct screen_plan {
	size_t maps;	/* the first so many parts that have addresses are drawn */
	int spare_rows; /* beyond the least that each map needs */
	double claims;
};

static struct screen_plan plan_screen(const struct job *job)
{
	struct screen_plan plan = { .spare_rows = (int)job->request.rows - FRAME_LINES };
	int cost = HEADING_LINES + MIN_MAP_ROWS + is_narrowed(job->request.window);

	plan.spare_rows -= job->request.columns < FRAME_COLUMNS ? WRAPPED_LINES : 0;
	vec_each(part, &job->parts) {
		if (!has_addresses(part->binary))
			continue;
		if (plan.maps && (part->share < MIN_DRAWN_SHARE || plan.maps == MAX_DRAWN_BINARIES ||
				  (plan.spare_rows < cost && !job->request.sizes_given)))
			break;
		plan.maps++;
		plan.spare_rows -= cost;
		plan.claims += claim_on_rows(job, part);
	}
	plan.spare_rows -= plan.maps == 1 ? TABLE_LINES : 0;
	plan.spare_rows = MAX(plan.spare_rows, 0);
	return plan;
}

/* Rows that a map leaves unused pass to those after it. */
static int describe_on_screen(struct job *job, const struct part *part, struct screen_plan *plan, json_t **ret,
			      struct error *err)
{
	double claim = claim_on_rows(job, part);
	int rows = MIN_MAP_ROWS + (int)lround(plan->spare_rows * claim / plan->claims);

	if (describe_part(job, part, (unsigned)rows, ret, err) < 0)
		return err->code;

	int used = (int)json_array_size(json_object_get(json_array_get(json_object_get(*ret, "views"), 0), "rows"));

	plan->spare_rows -= MIN(used, rows) - MIN_MAP_ROWS;
	plan->claims -= claim;
	plan->maps--;
	return 0;
}

static int describe_parts(struct job *job, json_t *result, struct error *err)
{
	struct screen_plan plan = plan_screen(job);
	json_t *reports = json_array();
	uint64_t rest_binaries = 0, rest_samples = 0;
	double rest_share = 0;

	json_put(result, "binaries", reports);
	vec_each(part, &job->parts) {
		bool room = json_array_size(reports) < MAX_REPLY_BINARIES && job->buckets <= MAX_REPLY_BUCKETS;
		json_t *report = NULL;
		int r = 0;

		if (job->request.columns && has_addresses(part->binary))
			r = plan.maps ? describe_on_screen(job, part, &plan, &report, err) : 0;
		else if (room)
			r = describe_part(job, part, 0, &report, err);
		if (r == -EMSGSIZE && json_array_size(reports))
			query_warn(job->query, "%s and the binaries after it are summed in `rest`: %s",
				   part->binary->path, err->message);
		else if (r < 0)
			return r;
		if (report) {
			json_array_append_new(reports, report);
			continue;
		}
		rest_binaries++;
		rest_samples = count_add(rest_samples, part->binary->totals[COUNT_IP]);
		rest_share += part->share;
	}
	json_put(result, "rest",
		 json_pack("{so so so}", "binaries", json_count(rest_binaries), "samples", json_count(rest_samples),
			   "share", json_percent(rest_share, 100)));
	return 0;
}

static int run_heatmap(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(job_clear) struct job job = { .query = query };
	const struct request *request = &job.request;

	if (parse_request(query, &job.request, err) < 0 || selection_resolve(query, result, &job.selection, err) < 0)
		return err->code;
	list_parts(&job);
	if ((request->function && choose_function(&job, err) < 0) || (request->single && choose_single(&job, err) < 0))
		return err->code;
	if (request->function)
		json_put(result, "function", json_text(request->function));
	if (is_narrowed(request->window)) {
		json_put(result, "min_address", json_address(request->window.first));
		json_put(result, "max_address", json_address(request->window.last));
	}
	if (request->columns)
		json_put(result, "scale", heatmap_view_scale());
	return describe_parts(&job, result, err);
}

const struct method method_heatmap = {
	.name = "heatmap",
	.selects = true,
	.params = "block_size min_address max_address function single columns rows line_size",
	.run = run_heatmap,
};
