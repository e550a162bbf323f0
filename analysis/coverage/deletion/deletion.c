#include "analysis/coverage/deletion/deletion.h"

#include "analysis/coverage/deletion/source_fit.h"

/* How many lines of return type and attributes may stand above a function's name. */
#define HEAD_LINES 3

struct judged_file {
	const struct changed_file *changed;
	struct line_outcome *outcomes; /* by position in its lines */
	struct misfit misfit;
	bool fits;
};

/* One file of the diff, in one program. */
struct judge {
	struct judged_file *judged;
	const struct deadcode_report *report;
	const struct built_file *built;
	int64_t min_watched_ns;
	const bool *in_dead_region; /* by line verdict */
};

static void raise_outcome(const struct judge *judge, size_t at, struct line_outcome outcome)
{
	struct line_outcome *known = &judge->judged->outcomes[at];

	outcome.report = judge->report;
	outcome.file = judge->built->offset;
	if (outcome.outcome > known->outcome)
		*known = outcome;
}

static const struct line_verdict *verdict_on_line(const struct judge *judge, uint32_t number)
{
	const struct line_verdict *line =
		line_coverage_seek(&judge->report->coverage->lines, judge->built->offset, number);

	return line && line->file == judge->built->offset && line->line == number ? line : NULL;
}

/* As if all of it went. */
static struct line_outcome judge_function(const struct judge *judge, const struct verdict *verdict)
{
	const size_t position = (size_t)(verdict - judge->report->coverage->verdicts.items);
	const struct source_use *use = &judge->report->uses[position];
	const char *reason = NULL;

	if (verdict->state == COVERAGE_EXECUTED)
		return (struct line_outcome){ OUTCOME_RAN, .function = verdict };
	if (use->kind == USE_RAN)
		return (struct line_outcome){ OUTCOME_RAN, .function = verdict, .elsewhere = use->program };
	if (verdict->state == COVERAGE_INLINED || verdict->machine_code_only)
		reason = "it may have run inlined";
	else if (verdict->state != COVERAGE_NEVER_ENTERED)
		reason = "it was not watched";
	else if (!verdict_is_dead(verdict, judge->min_watched_ns))
		reason = "it has not been watched for --min-watched yet";
	else if (use->kind)
		reason = "another program has the source, and may have run it";
	else if (judge->report->is_ignored[position])
		reason = "an ignore file keeps it";
	return (struct line_outcome){ reason ? OUTCOME_NO_EVIDENCE : OUTCOME_NEVER_RAN, reason, .function = verdict };
}

/* Of a function that is not dead, and stays. */
static struct line_outcome judge_part(const struct judge *judge, struct line_outcome whole, uint32_t number)
{
	const struct line_coverage *lines = &judge->report->coverage->lines;
	const struct line_verdict *line = verdict_on_line(judge, number);
	/* A line without code lies in a region if the next one with code continues it. */
	const struct line_verdict *next = line_coverage_seek(lines, judge->built->offset, number);
	struct line_outcome part = { OUTCOME_NO_EVIDENCE, whole.reason, .function = whole.function };

	if (line && line->state == COVERAGE_EXECUTED)
		part.outcome = OUTCOME_RAN;
	else if (next && next->file == judge->built->offset &&
		 judge->in_dead_region[2 * (next - lines->lines.items) + !line])
		part.outcome = OUTCOME_NEVER_RAN;
	else if (whole.outcome == OUTCOME_RAN)
		part.reason = !lines->blocks.count ? "the function ran, and was watched without --lines"
			      : line		   ? "the function ran, and the probes cannot rule this part out"
						   : "the function ran, and this part has no code of its own";
	return part;
}

static bool goes_whole(const struct changed_file *changed, size_t first, size_t end, uint32_t line_count)
{
	if (end - first != line_count || !old_line_loses_code(&changed->lines.items[first]))
		return false;
	for (size_t at = first; at < end; at++)
		if (changed->lines.items[at].content == CONTENT_CODE && !changed->lines.items[at].is_removed)
			return false;
	return true;
}

static bool continues_head(const struct old_line *line)
{
	return old_line_loses_code(line) && line->number + 1 == line[1].number && !strpbrk(line->text, ";{}#");
}

/* The last line with code need not be the function's last. */
static bool continues_body(const struct old_line *line, const struct old_line *head)
{
	return line->is_removed && line[-1].number + 1 == line->number &&
	       (line->content == CONTENT_NONE || strspn(line->text, " \t") > strspn(head->text, " \t"));
}

static void judge_lines_of(const struct judge *judge, const struct verdict *verdict)
{
	const struct changed_file *changed = judge->judged->changed;
	const uint32_t line = verdict->function->line, last_line = MAX(line, verdict->function->last_line);
	size_t first = changed_file_seek(changed, line), end = vec_upper_bound(&changed->lines, number, last_line);

	if (first >= end)
		return;

	struct line_outcome whole = judge_function(judge, verdict);

	whole.is_whole = goes_whole(changed, first, end, last_line - line + 1);
	while (whole.is_whole && end < changed->lines.count && !strchr(changed->lines.items[end - 1].text, '}') &&
	       continues_body(&changed->lines.items[end], &changed->lines.items[first]))
		end++;
	for (int i = 0; whole.is_whole && i < HEAD_LINES && first && continues_head(&changed->lines.items[first - 1]);
	     i++)
		first--;
	for (size_t at = first; at < end; at++)
		raise_outcome(judge, at,
			      whole.is_whole || whole.outcome == OUTCOME_NEVER_RAN
				      ? whole
				      : judge_part(judge, whole, changed->lines.items[at].number));
}

/* The numbers of the lines mean nothing, but a function that ran is still known by its name. */
static void judge_by_names(const struct judge *judge)
{
	const struct changed_file *changed = judge->judged->changed;
	CLEANUP(map_clear) struct map ran = { 0 };

	vec_each(function, &judge->built->functions)
		if (judge_function(judge, *function).outcome == OUTCOME_RAN)
			map_put(&ran, source_bare_name(judge->report->coverage, *function) ?: 1, (void *)*function);
	for (size_t at = 0; at < changed->lines.count; at++) {
		const struct verdict *named = map_get(&ran, source_defined_name(&changed->lines.items[at]));
		struct line_outcome outcome = { OUTCOME_NO_EVIDENCE, "a build was made from another text of the file" };

		if (named) {
			outcome = judge_function(judge, named);
			outcome.is_whole = true;
		}
		raise_outcome(judge, at, outcome);
	}
}

static void judge_file(const struct judge *judge)
{
	struct judged_file *judged = judge->judged;
	const struct changed_file *changed = judged->changed;
	const size_t misfit = source_find_misfit(judge->report->coverage, judge->built, changed);

	if (misfit != SIZE_MAX) {
		judged->misfit =
			(struct misfit){ changed,
					 misfit < changed->lines.count ? changed->lines.items[misfit].number : 0,
					 judge->report->path };
		judge_by_names(judge);
		return;
	}
	judged->fits = true;
	vec_each(function, &judge->built->functions)
		judge_lines_of(judge, *function);
	/* Code also comes from outside of the functions' own lines, as from a file that is included into one. */
	for (size_t at = 0; at < changed->lines.count; at++) {
		const struct line_verdict *line = verdict_on_line(judge, changed->lines.items[at].number);

		if (line && line->state == COVERAGE_EXECUTED)
			raise_outcome(judge, at, (struct line_outcome){ OUTCOME_RAN });
	}
}

/* Two for each line verdict: whether it is in a region that counts, and whether the lines just above it are too. */
static bool *mark_dead_regions(const struct deadcode_report *report)
{
	const struct line_coverage *lines = &report->coverage->lines;
	bool *marks = xcalloc(2 * lines->lines.count + 1, sizeof(*marks));

	vec_each(finding, &report->regions) {
		const struct dead_region *region = &lines->regions.items[finding->position];

		for (const struct line_verdict *line = line_coverage_seek(lines, region->file, region->line);
		     line && !finding->weak && line < lines->lines.items + lines->lines.count &&
		     line->file == region->file && line->line <= region->last_line;
		     line++) {
			marks[2 * (line - lines->lines.items)] = true;
			marks[2 * (line - lines->lines.items) + 1] = line->line > region->line;
		}
	}
	return marks;
}

static void list_removals(const struct judged_file *judged, struct deletion *deletion)
{
	const struct changed_file *changed = judged->changed;
	struct removal *open = NULL;

	if (!judged->fits && judged->misfit.file)
		vec_push(&deletion->misfits, judged->misfit);
	for (size_t at = 0; at < changed->lines.count; at++) {
		const struct old_line *line = &changed->lines.items[at];
		struct line_outcome outcome = judged->outcomes[at];

		if (at && (line[-1].number + 1 != line->number || (!line->is_removed && line->content == CONTENT_CODE)))
			open = NULL;
		if (!old_line_loses_code(line))
			continue;
		if (!outcome.outcome)
			outcome = (struct line_outcome){ OUTCOME_NO_EVIDENCE,
							 judged->fits
								 ? "it is no function that the builds have a copy of"
								 : "no selected program has a function of this file" };
		if (!open || open->judged.outcome != outcome.outcome || open->judged.function != outcome.function ||
		    open->judged.report != outcome.report || open->judged.reason != outcome.reason) {
			vec_push(&deletion->removals, { changed, line->number, .judged = outcome });
			open = vec_last(&deletion->removals);
		}
		open->last_line = line->number;
		open->lines++;
	}
}

struct deletion deletion_judge(const struct unified_diff *diff, struct deadcode_report *const *reports, size_t count,
			       int64_t min_watched_ns)
{
	VEC(struct judged_file) files = { 0 };
	struct deletion deletion = { 0 };

	vec_each(changed, &diff->files)
		vec_push(&files, { changed, xcalloc(changed->lines.count + 1, sizeof(struct line_outcome)) });
	for (size_t i = 0; i < count; i++) {
		CLEANUP(built_files_clear) struct built_files built = built_files_of(reports[i]->coverage);
		CLEANUP(freep) bool *in_dead_region = mark_dead_regions(reports[i]);

		vec_each(judged, &files) {
			CLEANUP(built_file_list_clear)
			struct built_file_list found = built_files_find(&built, judged->changed);

			vec_each(file, &found)
				judge_file(
					&(struct judge){ judged, reports[i], *file, min_watched_ns, in_dead_region });
		}
	}
	vec_each(judged, &files) {
		list_removals(judged, &deletion);
		free(judged->outcomes);
	}
	vec_clear(&files);
	return deletion;
}

void deletion_clear(struct deletion *deletion)
{
	vec_clear(&deletion->removals);
	vec_clear(&deletion->misfits);
}

void deletion_mark_wanted(const struct unified_diff *diff, const struct coverage *coverage, bool *wanted)
{
	CLEANUP(built_files_clear) struct built_files built = built_files_of(coverage);

	vec_each(changed, &diff->files) {
		CLEANUP(built_file_list_clear) struct built_file_list found = built_files_find(&built, changed);

		vec_each(file, &found)
			vec_each(function, &(*file)->functions)
				wanted[*function - coverage->verdicts.items] = true;
	}
}
