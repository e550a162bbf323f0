/* Narrows a heatmap to one function or to one binary. */
#include "analysis/heat/function_heat.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "worker/heat/job.h"
#include "worker/select/current_build.h"
#include "worker/select/functions.h"

#define LISTED_CANDIDATES 4

static bool can_be_chosen(const struct part *part)
{
	return has_addresses(part->binary) && !part->binary->current_id;
}

static void keep_only(struct heatmap_job *job, const struct part *part)
{
	if (job->parts.count > 1)
		current_build_warn(job->query, &job->selection.binaries, part->binary);
	job->parts.items[0] = *part;
	job->parts.count = 1;
}

struct function_matches {
	size_t count;
	bool sampled; /* they have heat, and namesakes without any are not counted */
	const struct part *part;
	struct address_interval window;
	char list[800];
	char **suggestion;
};

bool has_heat(const struct profile *profile, struct address_interval window)
{
	CLEANUP(heat_clear) struct heat heat;

	heat_collect(profile, window, &heat);
	return heat.spans.count;
}

static int match_function(const struct heatmap_job *job, const struct part *part, struct function_matches *matches,
			  struct error *err)
{
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };

	if (selection_load(&job->selection, part->binary, &loaded, err) < 0)
		return err->code;

	CLEANUP(function_list_clear)
	struct function_list found = functions_named(&job->selection, &loaded, job->request.function);

	vec_each(each, &found) {
		const struct function *function = *each;
		uint64_t last = address_interval_at(function->vaddr, MAX(function->size, 1)).last;
		struct address_interval window = { MAX(function->vaddr, job->request.window.first),
						   MIN(last, job->request.window.last) };

		if (window.first > window.last)
			continue;

		bool sampled = has_heat(&loaded.profile, window);

		if (matches->sampled && !sampled)
			continue;
		if (sampled && !matches->sampled)
			*matches = (struct function_matches){ .sampled = true, .suggestion = matches->suggestion };
		matches->part = part;
		matches->window = window;
		if (matches->count++ >= LISTED_CANDIDATES)
			continue;

		CLEANUP(freep) char *label = layout_function_label(loaded.layout, function);
		size_t used = strlen(matches->list);

		snprintf(matches->list + used, sizeof(matches->list) - used, "%s%.100s in %.50s at %s-%s",
			 used ? "; " : "", label, text_basename(part->binary->path),
			 format_address(function->vaddr).text, format_address(last).text);
	}
	if (!matches->count && !*matches->suggestion)
		*matches->suggestion =
			function_suggest(loaded.layout, &loaded.profile.kinds[COUNT_IP], job->request.function);
	return 0;
}

int heatmap_choose_function(struct heatmap_job *job, struct error *err)
{
	CLEANUP(freep) char *suggestion = NULL;
	struct function_matches matches = { .suggestion = &suggestion };
	struct address_interval *window = &job->request.window;

	vec_each(part, &job->parts)
		if (can_be_chosen(part) && match_function(job, part, &matches, err) < 0)
			return err->code;
	if (!matches.count)
		return error_set(err, -ENOENT,
				 "no selected binary has a function '%.300s'%s; %s`profctl top` lists the hot ones",
				 job->request.function, is_narrowed(*window) ? " at those addresses" : "",
				 suggestion ?: "");
	if (matches.count > 1)
		return error_set(
			err, -ENOTUNIQ,
			"'%.60s' is ambiguous: %zu %sfunctions have that name (%s%s); choose with the full name, "
			"--binary, or --min-address and --max-address",
			job->request.function, matches.count, matches.sampled ? "sampled " : "", matches.list,
			matches.count > LISTED_CANDIDATES ? "; ..." : "");
	*window = matches.window;
	keep_only(job, matches.part);
	return 0;
}

static void warn_of_skipped(const struct heatmap_job *job, const struct part *kept, size_t skipped)
{
	CLEANUP(freep) char *list = NULL;
	size_t listed = 0;

	vec_each(part, &job->parts)
		if (part != kept && can_be_chosen(part) && listed++ < LISTED_CANDIDATES)
			text_append(&list, "%s%.60s %.1f%%", list ? ", " : "", text_basename(part->binary->path),
				    part->share);
	query_warn(job->query,
		   "this format describes one binary, so it skips %zu more (%s%s); for each, run again with "
		   "--binary NAME and another --output",
		   skipped, list, skipped > LISTED_CANDIDATES ? ", ..." : "");
}

int heatmap_choose_single(struct heatmap_job *job, struct error *err)
{
	const struct part *file = NULL, *executable = NULL;
	size_t files = 0, executables = 0;

	vec_each(part, &job->parts) {
		if (!can_be_chosen(part))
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
	if (files > 1)
		warn_of_skipped(job, executable, files - 1);
	keep_only(job, files == 1 ? file : executable);
	return 0;
}
