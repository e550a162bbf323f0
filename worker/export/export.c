/* Writes a selection's profile in another tool's format, to a file that the client provides. */
#include "analysis/export/export.h"

#include <math.h>

#include "analysis/binary/elf/internal.h"
#include "analysis/density/density.h"
#include "analysis/density/overlap.h"
#include "analysis/export/weighted_counts.h"
#include "analysis/flow/estimate.h"
#include "worker/check/check.h"
#include "worker/coverage/covered.h"
#include "worker/export/bolt_original.h"
#include "worker/export/contexts.h"
#include "worker/files.h"
#include "worker/select/current_build.h"
#include "worker/stacks/symbolizer.h"

#define DENSITY_CUTOFF 0.99

struct job {
	struct query *query;
	const struct export_format *format;
	struct selection selection;
	struct export export;
	bool force, no_stacks, estimate, contexts;
	json_t *binaries;
};

static void job_clear(struct job *job)
{
	selection_clear(&job->selection);
	export_clear(&job->export);
	json_decref(job->binaries);
}

static int refuse_errors(const struct job *job, const struct loaded *loaded, struct error *err)
{
	CLEANUP(findings_clear) struct findings findings = { 0 };

	if (check_binary(&job->selection, loaded, COUNT_ABSURD, &findings, NULL, err) < 0)
		return err->code;

	const struct finding *error = findings_first_error(&findings, 0);
	if (error && !job->force)
		return error_set(
			err, -EBADMSG,
			"nothing was written: the profile of %s has the error %s (%s); `profctl check` says more, "
			"and --force exports it all the same",
			loaded->binary->path, finding_name(error->id), error->message);
	if (error)
		query_warn(job->query, "the profile of %s has the error %s (%s)", loaded->binary->path,
			   finding_name(error->id), error->message);
	return 0;
}

static void warn_if_sparse(const struct job *job, const struct loaded *loaded, const struct context_input *contexts,
			   json_t *report)
{
	CLEANUP(program_clear) struct program program = { 0 };
	CLEANUP(density_rows_clear) struct density_rows rows = { 0 };
	const struct density_metric *metric;
	struct error ignored;

	if (!job->format->density_metric || !loaded->file ||
	    density_metric_find(job->format->density_metric, &metric, &ignored) < 0 ||
	    program_init(&program, loaded->file, loaded->layout, &ignored) < 0 ||
	    density_measure(metric, &program, &loaded->profile, contexts, &rows, &ignored) < 0)
		return;

	size_t taken = density_cut(&rows, DENSITY_CUTOFF);
	double density = taken ? rows.items[taken - 1].density : 0;
	json_put(report, "density", json_real(density));
	if (profile_best_kind(&loaded->profile) == COUNT_IP) {
		CLEANUP(freep) char *thin = sample_overlap_shortage(&loaded->profile.kinds[COUNT_IP]);

		if (thin)
			query_warn(job->query, "the profile is thin: %s; the command `density` says how long to sample",
				   thin);
	} else if (density < metric->threshold) {
		query_warn(job->query,
			   "the profile's density is %g, short of %g, so more samples would optimize better; the "
			   "command `density --metric %s%s` says how many",
			   floor(density * 100) / 100, metric->threshold, metric->name, contexts ? " --contexts" : "");
	}
}

/* Gives IP samples the ranges and branches that they imply, if the format is to have them. */
static int add_estimate(const struct job *job, struct export_binary *binary, struct profile *estimate,
			struct error *err)
{
	CLEANUP(program_clear) struct program program = { 0 };
	CLEANUP(stacks_clear) struct stacks stacks = { 0 };

	if ((!job->estimate && job->format->estimates != ESTIMATES_ALWAYS) || !binary->file ||
	    profile_best_kind(binary->profile) != COUNT_IP)
		return 0;
	if (!job->no_stacks && selection_read_stacks(&job->selection, STACKS_THROUGH_BINARY, NULL, &stacks, err) < 0)
		return err->code;

	CLEANUP(counts_clear) struct counts edges = call_edges_of(&stacks, binary->id, binary->layout);

	if (program_init(&program, binary->file, binary->layout, err) < 0 ||
	    flow_estimate(&program, &binary->profile->kinds[COUNT_IP], &edges, estimate, err) < 0) {
		if (job->format->needs_file)
			return err->code;
		query_warn(job->query, "the calls are unknown, so only the samples are used: %s", err->message);
		return 0;
	}
	binary->estimate = estimate;
	binary->estimate_has_stacks = edges.count;
	return 0;
}

static int add_binary(struct job *job, const struct stored_binary *binary, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *local = NULL;
	CLEANUP(elf_file_freep) struct elf_file *original = NULL;
	CLEANUP(loaded_clear) struct loaded loaded = { 0 };
	CLEANUP(profile_clear) struct profile scaled = { 0 };
	CLEANUP(profile_clear) struct profile estimate = { 0 };
	CLEANUP(covered_clear) struct covered covered = { 0 };
	CLEANUP(context_input_clear) struct context_input contexts = { 0 };
	const struct export_format *format = job->format;
	json_t *report = selection_describe(&job->selection, binary);

	json_array_append_new(job->binaries, report);
	if ((files_open_binary(job->query, binary, &loaded.file, err) < 0 && format->needs_file) ||
	    selection_load(&job->selection, binary, &loaded, err) < 0 ||
	    (job->contexts && context_input_read(&job->selection, binary, &contexts, err) < 0) ||
	    (format->needs_coverage &&
	     covered_load(job->query, binary, &job->selection.filter, LOAD_ALL, &covered, err) < 0))
		return err->code;

	struct elf_file *file = loaded.file;
	const char *path = file && file->found_at ? file->found_at : binary->path;
	struct export_binary exported = { path, binary->build_id, binary->kind, loaded.layout, &loaded.profile, file };
	struct error ignored;

	exported.id = binary->id;
	exported.contexts = job->contexts ? &contexts : NULL;
	if (format->needs_coverage)
		exported.coverage = &covered.coverage;
	if (format->names_file && file) {
		/* The daemon's copy does not show what is at the path now, and only the user's may have symbols. */
		if (!file->found_at)
			(void)files_open_local(job->query, binary, &local, &ignored);
		exported.local = file->found_at ? file : local;
		original = bolt_original_find(job->query, exported.local ?: file);
		exported.original = original;
	}
	if (!format->many_binaries)
		export_note(&job->export, "this is the profile of %s%s%s", binary->path,
			    *binary->build ? ", build " : "", binary->build);
	if (format->counts_only && profile_scale_by_weight(&loaded.profile, &scaled)) {
		exported.profile = &scaled;
		export_note(&job->export, "the sampling period varied, so the counts are scaled by their weights");
	}
	if ((binary->kind <= BINARY_KERNEL && refuse_errors(job, &loaded, err) < 0) ||
	    add_estimate(job, &exported, &estimate, err) < 0 || format->add(&job->export, &exported, err) < 0)
		return err->code;
	warn_if_sparse(job, &loaded, exported.contexts, report);
	return 0;
}

/* Stacks that stand for less than half of the samples would be a profile of something else. */
static int read_stacks(struct job *job, struct error *err)
{
	struct stacks *stacks = &job->export.stacks;

	if (selection_read_stacks(&job->selection, STACKS_ENDING_IN_BINARY, NULL, stacks, err) < 0)
		return err->code;

	const double weight = stacks_weight(stacks);

	if (weight > job->selection.weight / 2)
		return 0;
	if (stacks->counts.count)
		query_warn(job->query,
			   "the call stacks are left out, as they stand for only %.0f%% of the samples; select a time "
			   "that has them",
			   100 * weight / job->selection.weight);
	stacks_clear(stacks);
	return 0;
}

/* The binaries that have frames but no selected samples. */
static int add_callers(struct job *job, struct error *err)
{
	CLEANUP(stored_binaries_clear)
	struct stored_binaries binaries = stacks_binaries(&job->selection, &job->export.stacks);

	vec_each(binary, &binaries) {
		CLEANUP(loaded_clear) struct loaded loaded = { 0 };
		bool is_selected = false;

		vec_each(selected, &job->selection.binaries)
			is_selected |= selected->id == binary->id;
		if (is_selected)
			continue;
		(void)files_open_binary(job->query, binary, &loaded.file, err);
		if (selection_load_layout(&job->selection, binary, &loaded, err) < 0 ||
		    job->format->add(&job->export,
				     &(struct export_binary){ binary->path, binary->build_id, binary->kind,
							      loaded.layout, &loaded.profile, loaded.file,
							      .id = binary->id },
				     err) < 0)
			return err->code;
	}
	return 0;
}

/* The selection has its program first, if there is one, and else the heaviest. */
static int add_first_file(struct job *job, struct error *err)
{
	const struct selection *selection = &job->selection;

	vec_each(binary, &selection->binaries) {
		if (binary->kind != BINARY_FILE || streq(binary->path, "[vdso]"))
			continue;

		double weight = binary->weights[COUNT_IP];

		vec_each(other, &selection->binaries)
			weight += other->current_id == binary->id ? other->weights[COUNT_IP] : 0;
		current_build_warn(job->query, &selection->binaries, binary);
		if (weight < selection->weight * 0.9)
			query_warn(
				job->query,
				"this is the profile of %s, which has %.0f%% of the samples; --binary chooses another",
				binary->path, 100 * weight / selection->weight);
		return add_binary(job, binary, err);
	}
	return error_set(err, -ENODATA, "%s is for a program or library, and none is selected; see `profctl binaries`",
			 job->format->name);
}

/* A format that needs coverage also accepts a binary that has probes but no samples. */
static int resolve(struct job *job, json_t *result, struct error *err)
{
	struct selection *selection = &job->selection;
	int r = selection_resolve(job->query, result, selection, err);

	if (r == 0 && !job->format->many_binaries)
		current_builds_rank(job->query, &selection->filter, &selection->binaries);
	if (r != -ENODATA || !job->format->needs_coverage)
		return r;
	*selection = (struct selection){ .query = job->query, .store = job->query->store };
	return covered_select(job->query, &selection->binaries, &selection->filter, err);
}

int run_export(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(job_clear) struct job job = { query, .binaries = json_array() };
	json_auto_t *details = json_object();
	const char *name = "", *output = "PROFILE";
	struct error ignored;

	if (query_get_text(query, "format", &name, err) < 0 || query_get_text(query, "output", &output, err) < 0 ||
	    query_get_bool(query, "force", &job.force, err) < 0 ||
	    query_get_bool(query, "no_stacks", &job.no_stacks, err) < 0 ||
	    query_get_bool(query, "contexts", &job.contexts, err) < 0 ||
	    query_get_bool(query, "estimate", &job.estimate, err) < 0 || export_format_find(name, &job.format, err) < 0)
		return err->code;
	if (job.estimate && job.format->estimates == ESTIMATES_NEVER)
		return error_set(err, -EUSAGE, "%s has no estimated branches; --estimate is for --format bolt", name);
	if (job.contexts && (!job.format->takes_contexts || job.no_stacks))
		return error_set(err, -EUSAGE,
				 "--contexts goes only with --format llvm-sample, and not with --no-stacks");
	if (resolve(&job, result, err) < 0)
		return err->code;

	CLEANUP(freep) char *quoted = export_shell_path(output);
	job.export = (struct export){ &job.selection.basis, quoted };
	if (job.format->takes_stacks && !job.no_stacks && read_stacks(&job, err) < 0)
		return err->code;

	int r = job.format->many_binaries ? 0 : add_first_file(&job, err);
	for (size_t i = 0; job.format->many_binaries && r >= 0 && i < job.selection.binaries.count; i++)
		r = add_binary(&job, &job.selection.binaries.items[i], err);
	if (r >= 0)
		r = add_callers(&job, err);
	if ((job.format->finish && job.format->finish(&job.export, r < 0, r < 0 ? &ignored : err) < 0) || r < 0)
		return err->code;
	if (!job.export.data.count)
		return error_set(err, -ENODATA, "nothing was written, as the file would be empty; sample for longer");
	if (files_deliver(query, &job.export.data, err) < 0)
		return err->code;

	vec_each(warning, &job.export.warnings)
		query_warn(query, "%s", *warning);
	vec_each(detail, &job.export.details)
		json_put(details, detail->name, detail->text ? json_text(detail->text) : json_count(detail->count));
	json_put(result, "format", json_text(name));
	json_put(result, "bytes", json_count(job.export.data.count));
	json_put(result, "notes", json_texts(&job.export.notes));
	json_put(result, "commands", json_texts(&job.export.commands));
	json_object_set(result, "binaries", job.binaries);
	json_object_set(result, "details", details);
	return 0;
}
