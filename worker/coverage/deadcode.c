/* The functions that never ran, for each selected program. */
#include "analysis/coverage/deadcode/regions.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/text/user_file.h"
#include "common/base/wire/json_list.h"
#include "store/evidence/evidence.h"
#include "worker/coverage/deadcode_formats.h"
#include "worker/coverage/other_programs.h"
#include "worker/coverage/output.h"
#include "worker/files.h"
#include "worker/gates/check_diff.h"
#include "worker/gates/diagnostics.h"
#include "worker/gates/params.h"
#include "worker/select/builds.h"

/* Even the longest paths then fit into one request. */
#define PATHS_PER_REQUEST 48

struct program {
	const struct stored_binary *binary;
	struct covered covered;
	struct map builds; /* ids, its own included */
	struct source_use *uses;
	struct described_report described;
};

struct reporting {
	struct query *query;
	struct store_filter filter;
	struct review review;
	struct unified_diff diff; /* without a text unless one is to be checked */
	const char *format;	  /* of the whole report in the client's file, or NULL */
	struct deadcode_extent reply;
	bool one_build, has_checkout, watched_only;
	struct strings only;
	struct map followed; /* the ids of the builds that a report has covered */
	struct use_index *index;
	VEC(struct program *) programs;
};

static void reporting_clear(struct reporting *reporting)
{
	review_clear(&reporting->review);
	unified_diff_clear(&reporting->diff);
	map_clear(&reporting->followed);
	strings_clear(&reporting->only);
	use_index_free(reporting->index);
	vec_each(program, &reporting->programs) {
		deadcode_report_clear(&(*program)->described.report);
		covered_clear(&(*program)->covered);
		map_clear(&(*program)->builds);
		free((*program)->uses);
		free(*program);
	}
	vec_clear(&reporting->programs);
}

static int follow_builds(struct reporting *reporting, struct program *program, struct error *err)
{
	CLEANUP(covered_clear) struct covered unused = { 0 };

	/* Even builds that are to be left out must be known, or they would count as other programs. */
	if (reporting->one_build &&
	    covered_load(reporting->query, program->binary, &reporting->filter, 0, &unused, err) < 0)
		return err->code;
	if (builds_follow(reporting->query, program->binary, &reporting->filter,
			  reporting->one_build ? &unused : &program->covered, &program->builds, err) < 0)
		return err->code;
	map_put(&program->builds, (uint64_t)program->binary->id, program);
	if (!reporting->one_build)
		map_each(slot, &program->builds)
			map_put(&reporting->followed, slot->key, program);
	return 0;
}

static int find_in_checkout(struct query *query, struct source_scope *scope, struct error *err)
{
	for (size_t first = 0; first < scope->files.count; first += PATHS_PER_REQUEST) {
		const size_t count = MIN(PATHS_PER_REQUEST, scope->files.count - first);
		struct scope_file *files = scope->files.items + first;
		json_t *paths = json_array();

		for (size_t i = 0; i < count; i++)
			json_array_append_new(paths, json_text(files[i].path));

		CLEANUP(offer_clear)
		struct offer offer = files_ask(&query->client, json_pack("{ss so}", "want", "sources", "paths", paths));
		const json_t *tails = json_object_get(offer.reply, "tails");

		if (json_array_size(tails) != count)
			return error_set(err, -EUSAGE, "source_root needs a client that looks files up; use profctl");
		for (size_t i = 0; i < count; i++)
			json_each(tail, json_array_get(tails, i))
				if ((uint64_t)json_integer_value(tail) < strlen(files[i].path))
					vec_push(&files[i].tails, (size_t)json_integer_value(tail));
	}
	return 0;
}

static int find_scope(struct reporting *reporting, struct deadcode_report *report, struct error *err)
{
	scope_init(&report->scope, report->coverage);
	if (!reporting->has_checkout && !reporting->only.count)
		return 0;
	scope_gather(&report->scope, report->coverage);
	if (reporting->has_checkout && find_in_checkout(reporting->query, &report->scope, err) < 0)
		return err->code;
	scope_narrow(&report->scope, reporting->has_checkout, &reporting->only);
	return 0;
}

/* Whether it, or what may be another build of it, was ever watched or instrumented. */
static bool may_have_verdicts(struct store *store, const struct stored_binary *binary)
{
	CLEANUP(row_ids_clear) struct row_ids observed = store_observed_binaries(store, &(struct store_filter){ 0 });
	CLEANUP(related_binaries_clear) struct related_binaries related = store_related_binaries(store, binary->id);
	bool found = false;

	vec_each(id, &observed) {
		found |= *id == binary->id;
		vec_each(other, &related)
			found |= *id == other->id;
	}
	return found;
}

static int add_binary(struct reporting *reporting, const struct stored_binary *binary, struct error *err)
{
	struct program *program = xcalloc(1, sizeof(*program));
	const struct coverage *coverage = &program->covered.coverage;

	program->binary = binary;
	vec_push(&reporting->programs, program);
	if (covered_load(reporting->query, binary, &reporting->filter, reporting->one_build ? LOAD_ALL : LOAD_FILE,
			 &program->covered, err) < 0 ||
	    follow_builds(reporting, program, err) < 0)
		return err->code;

	CLEANUP(freep) bool *wanted = xcalloc(coverage->verdicts.count + 1, sizeof(*wanted));
	bool any_wanted = false;

	program->uses = xcalloc(coverage->verdicts.count + coverage->lines.regions.count + 1, sizeof(*program->uses));
	for (size_t i = 0; i < coverage->verdicts.count; i++) {
		wanted[i] = deadcode_would_list(&coverage->verdicts.items[i], &reporting->review.settings);
		any_wanted |= wanted[i];
	}
	vec_each(region, &coverage->lines.regions) {
		const struct verdict *function = region_verdict(coverage, region);

		if (function)
			any_wanted = wanted[function - coverage->verdicts.items] = true;
	}
	if (reporting->diff.files.count) {
		deletion_mark_wanted(&reporting->diff, coverage, wanted);
		any_wanted = true;
	}
	evidence_list_clear(&program->covered.evidence);
	if (any_wanted)
		use_index_add_subject(reporting->index,
				      &(struct use_subject){ coverage, &program->builds, wanted, program->uses });
	program->described = (struct described_report){
		{ binary->path, binary->identity, binary->executable, coverage, program->uses },
		binary->build_id,
		binary->build,
		program->covered.text_bytes,
	};

	struct deadcode_report *report = &program->described.report;

	if (find_scope(reporting, report, err) < 0)
		return err->code;
	/* A program whose files are unknown may be the user's. */
	if (report->scope.own.count || !report->scope.files.count)
		vec_push(&reporting->review.reports, report);
	return 0;
}

/* Not by samples, or the same findings would come in another order each day. */
static int compare_reports(const void *left, const void *right)
{
	const struct described_report *a = *(void *const *)left, *b = *(void *const *)right;

	return strcmp(a->report.path, b->report.path) ?: strcmp(a->build_id, b->build_id);
}

/* The client numbers the ignore files from 0, and the baseline follows them. */
static int read_user_file(struct reporting *reporting, size_t number, const char *path, bool is_baseline,
			  struct error *err)
{
	CLEANUP(offer_clear)
	struct offer offer = files_ask(&reporting->query->client,
				       json_pack("{ss so}", "want", "text", "number", json_count(number)));
	CLEANUP(freep) char *text = NULL;

	if (!path || !offer.fds.count)
		return error_set(err, -EUSAGE, "this takes the name of a file that the client provides; use profctl");
	if (is_baseline)
		return baseline_read(offer.fds.items[0], path, &reporting->review.baseline, err);
	if (user_file_text(offer.fds.items[0], path, MAX_IGNORE_FILE_BYTES, &text, err) < 0)
		return err->code;
	return ignore_list_parse(&reporting->review.ignore, text, path, err);
}

static int read_params(struct query *query, struct reporting *reporting, struct error *err)
{
	json_auto_t *ignore = json_get_list(query->params, "ignore"), *only = json_get_list(query->params, "only");
	struct review *review = &reporting->review;
	const char *min_watched = "7d", *baseline = NULL, *format = NULL;

	if (query_get_text(query, "min_watched", &min_watched, err) < 0 ||
	    parse_duration(min_watched, &review->settings.min_watched_ns, err) < 0 ||
	    query_get_bool(query, "include_unseen", &review->settings.include_unseen, err) < 0 ||
	    query_get_bool(query, "others", &reporting->reply.others, err) < 0 ||
	    query_get_bool(query, "landmarks", &reporting->reply.landmarks, err) < 0 ||
	    query_get_bool(query, "source_root", &reporting->has_checkout, err) < 0 ||
	    query_get_text(query, "why", &reporting->reply.why, err) < 0 ||
	    query_get_bool(query, "once", &reporting->reply.once, err) < 0 ||
	    query_get_bool(query, "one_build", &reporting->one_build, err) < 0 ||
	    query_get_bool(query, "watched_only", &reporting->watched_only, err) < 0 ||
	    query_get_number(query, "fail_over", 0, COUNT_MAX, &review->gate_bytes, err) < 0 ||
	    query_get_number(query, "limit", 0, COUNT_MAX, &reporting->reply.limit, err) < 0 ||
	    query_get_number(query, "region_limit", 0, COUNT_MAX, &reporting->reply.region_limit, err) < 0 ||
	    query_get_text(query, "format", &format, err) < 0 || query_get_text(query, "baseline", &baseline, err) < 0)
		return err->code;
	if (format && !streq(format, "json") && !streq(format, "csv") && !streq(format, "lcov") &&
	    !diagnostics_have_format(format))
		return error_set(err, -EUSAGE, "format must be json, csv, lcov, gnu or sarif");
	reporting->format = format;
	json_each(path, only) {
		if (!json_is_string(path))
			return error_set(err, -EUSAGE, "only must be a path or a list of paths");

		char *part = text_normalise_path(text_inert(json_string_value(path)));

		if (ends_with(part, "/") || streq(part, "."))
			part[strlen(part) - 1] = '\0';
		vec_push(&reporting->only, part);
	}
	review->has_baseline = baseline != NULL;
	for (size_t i = 0; i < json_array_size(ignore); i++)
		if (read_user_file(reporting, i, json_string_value(json_array_get(ignore, i)), false, err) < 0)
			return error_prefix(err, "--ignore");
	if (baseline && read_user_file(reporting, json_array_size(ignore), baseline, true, err) < 0)
		return error_prefix(err, "--baseline");
	review->names_changes = format && baseline;
	return gates_read_params(query, json_array_size(ignore), review, &reporting->diff, err);
}

static int write_file(const struct reporting *reporting, json_t *result, struct error *err)
{
	struct json_writer file = { 0 };

	if (report_file_open(reporting->query, &file.out, err) < 0)
		return err->code;
	if (streq(reporting->format, "csv")) {
		deadcode_write_csv(file.out, &reporting->review);
	} else if (streq(reporting->format, "lcov")) {
		json_put(result, "without_lines", json_count(deadcode_write_lcov(file.out, &reporting->review)));
	} else if (diagnostics_have_format(reporting->format)) {
		CLEANUP(diagnostics_clear) struct diagnostics diagnostics = diagnostics_of(&reporting->review);

		diagnostics_write(file.out, reporting->format, &diagnostics);
		json_put(result, "without_lines", json_count(diagnostics.unplaced));
	} else {
		json_write_open(&file, NULL, '{');
		deadcode_write_json(&file, &reporting->review, WHOLE_REPORT);
		report_file_end_json(reporting->query, &file);
	}
	return report_file_close(file.out, err);
}

int run_deadcode(struct query *query, json_t *result, struct error *err)
{
	CLEANUP(stored_binaries_clear) struct stored_binaries binaries = { 0 };
	CLEANUP(reporting_clear)
	struct reporting reporting = { query, .review.gate_bytes = NO_GATE, .reply = WHOLE_REPORT };
	struct review *review = &reporting.review;

	if (read_params(query, &reporting, err) < 0)
		return err->code;
	if ((reporting.one_build ? covered_select : builds_select)(query, &binaries, &reporting.filter, err) < 0) {
		if (err->code != -ENOENT && err->code != -ENODATA)
			return err->code;
		/* That is a lack of evidence like any other, which a gate must be able to tell from a failure. */
		review->unmatched = xstrdup(err->message);
	}
	covered_drop_bystanders(query, &reporting.filter, &binaries);
	reporting.index = use_index_new(review->settings.min_watched_ns);
	vec_each(binary, &binaries) {
		/* Surveying a large file takes seconds. */
		if (reporting.watched_only && !may_have_verdicts(query->store, binary))
			continue;
		if (!map_get(&reporting.followed, (uint64_t)binary->id) && add_binary(&reporting, binary, err) < 0)
			return err->code;
	}
	if (reporting.programs.count && !review->reports.count)
		review->unmatched = xstrdup(
			"no selected program has source files of its own there; check --source-root and --only");
	if (other_programs_ask(query, &reporting.filter, reporting.index, err) < 0)
		return err->code;
	use_index_finish(reporting.index);
	vec_sort(&review->reports, compare_reports);
	review_run(review);
	if (reporting.diff.text)
		return check_diff_answer(query, reporting.filter.host, review, &reporting.diff, reporting.format, err);
	deadcode_write_json(&query->reply, review, reporting.reply);
	return reporting.format ? write_file(&reporting, result, err) : 0;
}
