/* The functions that never ran, for each selected program. The client applies ignore files and baselines. */
#include "analysis/coverage/deadcode/deadcode.h"
#include "common/base/text/quantity.h"
#include "worker/coverage/other_programs.h"
#include "worker/select/builds.h"

/* A program whose report waits for what the others show. */
struct program {
	const struct stored_binary *binary;
	struct covered covered;
	struct map builds; /* ids, its own included */
	struct source_use *uses;
};

struct reporting {
	struct query *query;
	struct store_filter filter;
	struct deadcode_settings settings;
	bool one_build;
	struct map followed; /* the ids of the builds that a report has covered */
	struct use_index *index;
	VEC(struct program *) programs;
	VEC(json_t *) reports;
};

static void reporting_clear(struct reporting *reporting)
{
	map_clear(&reporting->followed);
	use_index_free(reporting->index);
	vec_each(program, &reporting->programs) {
		covered_clear(&(*program)->covered);
		map_clear(&(*program)->builds);
		free((*program)->uses);
		free(*program);
	}
	vec_clear(&reporting->programs);
	vec_each(report, &reporting->reports)
		json_decref(*report);
	vec_clear(&reporting->reports);
}

static void add_report(struct reporting *reporting, struct program *program)
{
	const struct stored_binary *binary = program->binary;
	json_t *report = json_object();

	json_put(report, "path", json_text(binary->path));
	json_put(report, "build_id", json_text(binary->build_id));
	json_put(report, "build", json_text(binary->build));
	json_put(report, "executable", json_boolean(binary->executable));
	json_put(report, "text_bytes", json_count(program->covered.text_bytes));
	deadcode_report(&(struct deadcode_subject){ &program->covered.coverage, program->uses, binary->identity },
			&reporting->settings, report);
	vec_push(&reporting->reports, report);
	covered_clear(&program->covered);
	program->binary = NULL;
}

static int follow_builds(struct reporting *reporting, struct program *program, struct error *err)
{
	CLEANUP(covered_clear) struct covered unused = { 0 };

	/* Even builds that are to be left out must be known, or they would count as other programs. */
	if (reporting->one_build &&
	    covered_load_stored(reporting->query, program->binary, &reporting->filter, &unused, err) < 0)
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

static int add_binary(struct reporting *reporting, const struct stored_binary *binary, struct error *err)
{
	struct program *program = xcalloc(1, sizeof(*program));
	const struct coverage *coverage = &program->covered.coverage;

	program->binary = binary;
	vec_push(&reporting->programs, program);
	if (covered_load(reporting->query, binary, &reporting->filter, &program->covered, err) < 0 ||
	    follow_builds(reporting, program, err) < 0)
		return err->code;

	CLEANUP(freep) bool *wanted = xcalloc(coverage->verdicts.count + 1, sizeof(*wanted));
	bool waits = false;

	program->uses = xcalloc(coverage->verdicts.count + 1, sizeof(*program->uses));
	for (size_t i = 0; i < coverage->verdicts.count; i++) {
		wanted[i] = deadcode_would_list(&coverage->verdicts.items[i], &reporting->settings);
		waits |= wanted[i];
	}
	evidence_list_clear(&program->covered.evidence);
	if (waits)
		use_index_add_subject(reporting->index,
				      &(struct use_subject){ coverage, &program->builds, wanted, program->uses });
	else
		add_report(reporting, program);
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

int run_deadcode(struct query *query, json_t *result, struct error *err)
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
	reporting.index = use_index_new(reporting.settings.min_watched_ns);
	vec_each(binary, &binaries)
		if (!map_get(&reporting.followed, (uint64_t)binary->id) && add_binary(&reporting, binary, err) < 0)
			return err->code;
	if (other_programs_ask(query, &reporting.filter, reporting.index, err) < 0)
		return err->code;
	vec_each(program, &reporting.programs)
		if ((*program)->binary)
			add_report(&reporting, *program);

	json_t *reports = json_array();
	vec_sort(&reporting.reports, compare_reports);
	vec_each(report, &reporting.reports)
		json_array_append(reports, *report);
	json_put(result, "report", json_text("deadcode"));
	json_put(result, "min_watched_ns", json_count(reporting.settings.min_watched_ns));
	json_put(result, "binaries", reports);
	return 0;
}
