#include "analysis/coverage/deadcode/groups.h"
#include "analysis/coverage/deadcode/sources.h"
#include "worker/coverage/cuts/cuts.h"
#include "worker/coverage/cuts/startup.h"
#include "worker/coverage/deadcode_formats.h"
#include "worker/coverage/describe.h"
#include "worker/coverage/lines.h"
#include "worker/coverage/source_lines.h"

static const char *const list_keys[LISTS] = {
	[LIST_DEAD] = "functions",
	[LIST_MAYBE_INLINED] = "maybe_inlined",
	[LIST_INLINING_UNKNOWN] = "inlining_unknown",
	[LIST_USED_ELSEWHERE] = "used_elsewhere",
	[LIST_STARTUP_ONLY] = "startup_only",
};

struct writing {
	struct json_writer *writer;
	const struct deadcode_report *report;
	uint64_t limit;
	struct map *listed; /* from a piece of source to the first report that has it; NULL to list it under each */
	bool is_last;
};

static bool is_repeat(const struct writing *writing, const char *file, uint64_t line, uint64_t detail)
{
	const uint64_t key =
		hash_word(hash_text(scope_relative(&writing->report->scope, file) ?: file) + line) + detail;

	if (!writing->listed || !*file)
		return false;

	const void *first = map_get(writing->listed, key);
	if (!first && !writing->is_last)
		map_put(writing->listed, key, (void *)writing->report);
	return first && first != writing->report;
}

/* The dead functions or regions that no earlier program has. Weak findings stand for no other. */
static struct findings without_repeats(const struct writing *writing, bool of_regions)
{
	const struct deadcode_report *report = writing->report;
	const struct survey *survey = report->coverage->survey;
	struct findings kept = { 0 };

	vec_each(finding, of_regions ? &report->regions : &report->lists[LIST_DEAD]) {
		bool repeats = false;

		if (!finding->weak && !of_regions) {
			const struct surveyed_function *function = finding_verdict(report, finding)->function;

			repeats = is_repeat(writing, survey_string(survey, function->file), function->line,
					    hash_text(survey_string(survey, function->source_name)));
		} else if (!finding->weak && !finding->is_new) {
			const struct dead_region *region = region_of(report->coverage, finding);

			repeats = is_repeat(writing, survey_string(survey, region->file), region->line,
					    region->last_line);
		}
		if (!repeats)
			vec_push(&kept, *finding);
	}
	return kept;
}

/* Opens a list, and returns how many items are within the limit. KEY_omitted counts the rest. */
static size_t open_list(const struct writing *writing, const char *key, size_t count)
{
	CLEANUP(freep) char *omitted_key = xasprintf("%s_omitted", key);

	if (count > writing->limit)
		json_write(writing->writer, omitted_key, json_count(count - writing->limit));
	json_write_open(writing->writer, key, '[');
	return MIN(count, writing->limit);
}

/* Returns the object. */
static json_t *put_source(json_t *object, const struct deadcode_report *report, const struct verdict *verdict)
{
	static const char *const names[] = {
		[USE_UNJUDGED] = "too-early", [USE_POSSIBLE] = "may-have-run", [USE_RAN] = "ran"
	};
	const struct source_use *use = &report->uses[verdict - report->coverage->verdicts.items];
	CLEANUP(freep) char *source_name = deadcode_source_name(report, verdict);

	json_put(object, "source_name", json_text(source_name));
	if (use->kind) {
		json_put(object, "elsewhere", json_text(names[use->kind]));
		json_put(object, "program", json_text(use->program));
	}
	return object;
}

static json_t *describe_finding(const struct deadcode_report *report, const struct finding *finding)
{
	const struct verdict *verdict = finding_verdict(report, finding);
	json_t *object = put_source(verdict_describe(report->coverage, verdict), report, verdict);

	if (!verdict->function->file) {
		CLEANUP(freep) char *name = verdict_name(report->coverage, verdict), *scope = deadcode_namespace(name);

		json_put(object, "namespace", json_text(scope));
	}
	if (report->cuts.of[finding->position])
		json_put(object, "cut", json_text(report->cuts.of[finding->position]->id));
	if (finding->weak)
		json_put(object, "weak", json_true());
	if (finding->shared_source)
		json_put(object, "shared_source", json_true());
	if (finding->is_new)
		json_put(object, "new", json_true());
	return object;
}

static void write_findings(const struct writing *writing, const char *key, const struct findings *list, bool only_new)
{
	size_t left = open_list(writing, key, only_new ? writing->report->changes.new_count : list->count);

	for (const struct finding *finding = list->items; left; finding++) {
		if (only_new && !finding->is_new)
			continue;
		json_write(writing->writer, NULL, describe_finding(writing->report, finding));
		left--;
	}
	json_write_close(writing->writer, ']');
}

static void write_regions(struct json_writer *writer, const struct deadcode_report *report,
			  const struct findings *shown, struct deadcode_extent extent)
{
	const struct writing writing = { writer, report, MIN(extent.limit, extent.region_limit) };
	const size_t count = open_list(&writing, "regions", shown->count);
	CLEANUP(freep) uint32_t *files = xcalloc(count + 1, sizeof(*files));
	uint64_t regions = 0, lines = 0, bytes = 0, error_paths = 0;

	/* The new ones need not be among the largest, so a limit keeps them first. */
	size_t new_left = MIN(count, report->changes.new_regions), old_left = count - new_left, listed = 0;

	vec_each(finding, shown) {
		size_t *left = finding->is_new ? &new_left : &old_left;

		if (!*left)
			continue;
		--*left;
		json_write(writer, NULL, region_describe(report->coverage, finding));
		files[listed++] = region_of(report->coverage, finding)->file;
	}
	json_write_close(writer, ']');
	vec_each(finding, &report->regions) {
		const struct dead_region *region = region_of(report->coverage, finding);

		if (finding->weak)
			continue;
		regions++;
		lines += region->lines;
		bytes = count_add(bytes, region->bytes);
		error_paths += region->ends_in_error;
	}
	json_write(writer, "region_totals",
		   json_pack("{so so so so}", "regions", json_count(regions), "lines", json_count(lines), "bytes",
			     json_count(bytes), "error_paths", json_count(error_paths)));
	if (extent.landmarks)
		json_write(writer, "landmarks", landmarks_describe(report->coverage, files, listed));
}

static void write_others(struct json_writer *writer, const struct deadcode_report *report)
{
	const struct coverage *coverage = report->coverage;
	CLEANUP(freep) bool *listed = xcalloc(coverage->verdicts.count + 1, sizeof(*listed));

	vec_each(finding, &report->lists[LIST_DEAD])
		listed[finding->position] = true;
	json_write_open(writer, "others", '[');
	vec_each(verdict, &coverage->verdicts) {
		if (listed[verdict - coverage->verdicts.items])
			continue;

		json_t *object =
			put_source(json_pack("{ss}", "state", coverage_state_name(verdict->state)), report, verdict);

		if (verdict->function->file) {
			json_put(object, "file", json_text(verdict_file(coverage, verdict)));
			json_put(object, "line", json_count(verdict->function->line));
		}
		json_write(writer, NULL, object);
	}
	json_write_close(writer, ']');
}

/* Leaves out the groups and members whose functions are beyond the limit. */
static void write_groups(const struct writing *writing, const struct group *parent, bool are_files)
{
	struct json_writer *writer = writing->writer;

	json_write_open(writer, are_files ? "files" : "groups", '[');
	vec_each(part, &parent->parts) {
		const struct group *group = *part;

		if (group->first >= writing->limit)
			continue;
		json_write_open(writer, NULL, '{');
		json_write(writer, "name", json_text(group->name));
		json_write_members(writer, code_size_describe(group->size));
		if (are_files) {
			json_write_open(writer, "members", '[');
			for (size_t i = 0; i < group->members.count && group->members.items[i] < writing->limit; i++)
				json_write(writer, NULL, json_count(group->members.items[i]));
			json_write_close(writer, ']');
		} else {
			json_write(writer, "kind", json_text(group->is_namespace ? "namespace" : "directory"));
			write_groups(writing, group, true);
		}
		json_write_close(writer, '}');
	}
	json_write_close(writer, ']');
}

static void write_earlier_regions(const struct writing *writing, const char *key, const struct earlier_region **regions,
				  size_t count)
{
	if (!count)
		return;
	count = open_list(writing, key, count);
	for (size_t i = 0; i < count; i++)
		json_write(writing->writer, NULL,
			   json_pack("{ss ss so so}", "function", regions[i]->function, "file", regions[i]->file,
				     "line", json_count(regions[i]->line), "last_line",
				     json_count(regions[i]->last_line)));
	json_write_close(writing->writer, ']');
}

static void write_changes(const struct writing *writing)
{
	static const char *const keys[] = {
		[FATE_GONE] = "gone", [FATE_UNDECIDED] = "undecided", [FATE_REVIVED] = "revived"
	};
	const struct deadcode_changes *changes = &writing->report->changes;

	json_write_open(writing->writer, "changes", '{');
	for (size_t fate = 0; fate < ARRAY_SIZE(keys); fate++) {
		for (size_t i = 0, count = open_list(writing, keys[fate], changes->lists[fate].count); i < count; i++) {
			const struct earlier_function *function = changes->lists[fate].items[i];

			json_write(writing->writer, NULL,
				   json_pack("{ss ss so ss* so*}", "name", function->name, "source_name",
					     function->source_name, "size", json_count(function->size), "file",
					     *function->file ? function->file : NULL, "line",
					     *function->file ? json_count(function->line) : NULL));
		}
		json_write_close(writing->writer, ']');
	}
	write_earlier_regions(writing, "revived_regions", changes->revived_regions.items,
			      changes->revived_regions.count);
	write_earlier_regions(writing, "undecided_regions", changes->undecided_regions.items,
			      changes->undecided_regions.count);
	json_write(writing->writer, "new", json_count(changes->new_count));
	/* The new ones need not be among the largest. */
	if (writing->limit != NO_LIMIT)
		write_findings(writing, "added", &writing->report->lists[LIST_DEAD], true);
	json_write_close(writing->writer, '}');
}

static json_t *describe_summary(const struct described_report *described)
{
	const struct deadcode_report *report = &described->report;
	json_t *states = json_object();
	json_t *totals = json_pack("{so so}", "weak", code_size_describe(report->weak), "ignored",
				   code_size_describe(report->ignored));

	for (enum coverage_state state = 0; state < COVERAGE_STATES; state++)
		json_put(states, coverage_state_name(state), code_size_describe(report->states[state]));
	for (enum finding_list list = 0; list < LISTS; list++)
		json_put(totals, list == LIST_DEAD ? "dead" : list_keys[list],
			 code_size_describe(report->totals[list]));
	return json_pack("{so so so sb so so s{ss so so} so so so}", "path", json_text(report->path), "build_id",
			 json_text(described->build_id), "build", json_text(described->build), "executable",
			 report->executable, "text_bytes", json_count(described->text_bytes), "observed",
			 observed_describe(report->coverage), "evidence", "status",
			 sufficiency_name(report->evidence.status), "remaining_ns",
			 json_count(report->evidence.remaining_ns), "message", json_text(report->evidence.message),
			 "states", states, "pending", code_size_describe(report->pending), "totals", totals);
}

static json_t *describe_sources(const struct source_scope *scope)
{
	json_t *sources = json_object();

	vec_each(file, &scope->files)
		if (scope_relative(scope, file->recorded))
			json_put(sources, file->path, json_text(file->in_source));
	return sources;
}

static void write_binary(const struct writing *writing, struct deadcode_extent extent)
{
	const struct deadcode_report *report = writing->report;
	CLEANUP(findings_clear)
	struct findings dead = without_repeats(writing, false), regions = without_repeats(writing, true);
	const size_t repeats = report->lists[LIST_DEAD].count - dead.count + report->regions.count - regions.count;
	CLEANUP(group_clear)
	struct group groups = writing->limit ? deadcode_groups(report, &dead) : (struct group){ 0 };
	struct json_writer *writer = writing->writer;

	json_write_open(writer, NULL, '{');
	json_write_members(writer, describe_summary((const struct described_report *)report));
	if (report->scope.narrowed)
		json_write(writer, "sources", describe_sources(&report->scope));
	if (report->knows_silent_files) {
		for (size_t i = 0, count = open_list(writing, "silent_files", report->silent_files.count); i < count;
		     i++)
			json_write(writer, NULL, json_text(report->silent_files.items[i]));
		json_write_close(writer, ']');
	} else {
		json_write(writer, "silent_files", json_null());
	}
	for (enum finding_list list = 0; list < LISTS; list++)
		write_findings(writing, list_keys[list], list == LIST_DEAD ? &dead : &report->lists[list], false);
	if (repeats)
		json_write(writer, "repeats", json_count(repeats));
	json_write(writer, "startup_files", startup_files_describe(report, writing->limit));
	if (coverage_has_blocks(report->coverage))
		write_regions(writer, report, &regions, extent);
	cuts_write(writer, report, extent.limit);
	if (extent.why)
		cuts_write_why(writer, report, extent.why);
	if (extent.others)
		write_others(writer, report);
	write_groups(writing, &groups, false);
	if (report->changes.compared)
		write_changes(writing);
	json_write_close(writer, '}');
}

void deadcode_write_json(struct json_writer *writer, const struct review *review, struct deadcode_extent extent)
{
	CLEANUP(map_clear) struct map listed = { 0 };

	if (review->unmatched)
		json_write(writer, "unmatched", json_text(review->unmatched));
	json_write(writer, "report", json_text("deadcode"));
	json_write(writer, "min_watched_ns", json_count(review->settings.min_watched_ns));
	json_write_open(writer, "binaries", '[');
	vec_each(report, &review->reports)
		write_binary(&(struct writing){ writer, *report, extent.limit, extent.once ? &listed : NULL,
						report == vec_last(&review->reports) },
			     extent);
	json_write_close(writer, ']');
	if (review->has_baseline)
		json_write(writer, "missing", json_texts(&review->missing));
	json_write(writer, "dead", code_size_describe(review->dead));
	json_write(writer, "sufficient", json_boolean(review->sufficient));
	json_write_open(writer, "unused_patterns", '[');
	/* Without evidence there was nothing to match, which is no fault of the patterns. */
	vec_each(pattern, &review->ignore.patterns)
		if (review->sufficient && !(*pattern)->used)
			json_write(writer, NULL,
				   json_pack("{so so so}", "file", json_text((*pattern)->file), "line",
					     json_count((*pattern)->line), "pattern", json_text((*pattern)->text)));
	json_write_close(writer, ']');
	json_write(writer, "news", json_texts(&review->news));
	if (review_has_gate(review))
		json_write(writer, "gate",
			   json_pack("{so* sb}", "bytes",
				     review->gate_bytes == NO_GATE ? NULL : json_count(review->gate_bytes), "holds",
				     review->gate_holds));
}
