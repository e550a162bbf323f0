/* The heatmaps that the daemon computed on its schedule, as they were stored or as views. */
#include "store/reports.h"
#include "worker/heat/job.h"

int heatmap_check_stored_request(const struct query *query, struct error *err)
{
	static const struct {
		const char *param, *option;
	} fixed[] = {
		{ "since", "since" },
		{ "until", "until" },
		{ "event", "event" },
		{ "function", "function" },
		{ "block_size", "block-size" },
		{ "min_address", "min-address" },
		{ "max_address", "max-address" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (json_object_get(query->params, fixed[i].param))
			return error_set(err, -EUSAGE,
					 "a stored heatmap is already computed, so --%s cannot change it; leave out "
					 "--stored to compute a new one",
					 fixed[i].option);
	return 0;
}

int heatmap_choose_stored(struct heatmap_job *job, struct error *err)
{
	size_t kept = 0;

	vec_each(part, &job->parts)
		if (store_read_report(job->query->store, part->binary->id, "heatmap", NULL))
			job->parts.items[kept++] = *part;
	job->parts.count = kept;
	if (store_check(job->query->store, err) < 0)
		return err->code;
	if (!kept)
		return error_set(err, -ENODATA,
				 "no selected binary has a stored heatmap: profd keeps one for each of the busiest "
				 "files, every --analysis-interval; leave out --stored to compute one now");
	return 0;
}

/*
 * Puts `views` in place of the buckets, and returns the number of rows. The stored reply is the only record of what
 * the map held, since the counts behind it may have been rolled up, added to or dropped.
 */
static int add_stored_views(const struct heatmap_request *request, json_t *report, unsigned rows, struct error *err)
{
	CLEANUP(layout_freep) struct layout *layout = layout_new();
	CLEANUP(profile_clear) struct profile profile = { 0 };
	CLEANUP(heat_clear) struct heat heat = { 0 };
	CLEANUP(heatmap_clear) struct heatmap map = { 0 };
	CLEANUP(stored_functions_clear) struct stored_functions functions = { 0 };
	struct heatmap_subject subject = {
		.layout = layout, .heat = &heat, .map = &map, .share = 100, .stored = &functions
	};
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(report, "sections"), i, item) {
		uint64_t start = json_get_address(item, "start");

		vec_push(&layout->sections, (struct section){ start, json_get_address(item, "end") - start });
	}
	json_array_foreach(json_object_get(report, "functions"), i, item) {
		uint64_t size = json_get_count(item, "size");

		if (size)
			vec_push(&functions, { address_interval_at(json_get_address(item, "address"), size), item });
	}
	json_array_foreach(json_object_get(report, "buckets"), i, item) {
		json_int_t count = json_integer_value(json_array_get(item, 1));
		const json_t *weight = json_array_get(json_object_get(report, "weights"), i);

		if (count > 0)
			vec_push(&profile.kinds[COUNT_IP],
				 (struct count){ .from = json_address_value(json_array_get(item, 0)),
						 .count = (uint64_t)count,
						 .weight = weight ? json_number_value(weight) : (double)count });
	}
	counts_normalize(&profile.kinds[COUNT_IP]);
	heat_collect(&profile, WHOLE_ADDRESS_SPACE, &heat);
	if (heatmap_build(&heat, request->sizes.bytes[0], &map, err) < 0)
		return err->code;

	int r = heatmap_add_views(request, &subject, rows, report, err);

	json_object_del(report, "buckets");
	json_object_del(report, "weights");
	json_object_del(report, "zoom");
	json_object_del(report, "functions");
	return r;
}

int heatmap_describe_stored(struct heatmap_job *job, struct part *part, unsigned rows, struct error *err)
{
	CLEANUP(freep) char *text = NULL;
	int64_t computed_ns = store_read_report(job->query->store, part->binary->id, "heatmap", &text);
	json_auto_t *reply = json_loads(text, 0, NULL);
	json_t *result = json_object_get(reply, "result");
	json_t *report = json_array_get(json_object_get(result, "binaries"), 0);

	if (!json_is_object(report))
		return error_set(err, -EUCLEAN,
				 "the stored heatmap of %s cannot be read; leave out --stored to compute a new one",
				 part->binary->path);
	json_put(report, "path", json_text(part->binary->path));
	json_put(report, "build", json_text(part->binary->build));
	json_put(report, "computed", json_time(computed_ns));
	json_put(report, "weighted", json_boolean(json_get_bool(result, "weighted")));
	json_object_set(report, "basis", json_object_get(result, "basis"));
	if (job->request.columns && (part->rows = add_stored_views(&job->request, report, rows, err)) < 0)
		return err->code;
	part->report = json_incref(report);
	return 0;
}
