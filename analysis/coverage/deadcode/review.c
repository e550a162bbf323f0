#include "analysis/coverage/deadcode/review.h"

#include <inttypes.h>

#include <fnmatch.h>

#include "analysis/binary/demangle.h"
#include "common/base/text/quantity.h"

#define CHANGES_NAMED 20
#define LACKS_NAMED 10
#define tell(review, ...) vec_push(&(review)->news, xasprintf(__VA_ARGS__))

/* A process maps many libraries that nobody meant to watch. They fail no gate as long as there is another binary. */
static bool is_unwatched_library(const struct deadcode_report *report)
{
	/* `executable` is set for one program at most, so its lack does not make a library. */
	const bool is_library = !fnmatch("*.so", report->path, 0) || !fnmatch("*.so.[0-9]*", report->path, 0) ||
				streq(report->path, "[vdso]");

	return !report->executable && is_library && report->evidence.status == STATUS_NOT_WATCHED;
}

/* A lack that the baseline already had is no news, unless it fails a gate. */
static void tell_lack_of_evidence(struct review *review)
{
	const bool repeats = review_has_gate(review);
	bool only_libraries = true;
	size_t lacks = 0;

	review->sufficient = review->reports.count && !review->unmatched;
	if (repeats || !review->baseline.was_insufficient || review->baseline.binaries.count) {
		if (review->unmatched)
			tell(review, "Nothing is selected: %s.", review->unmatched);
		if (!review->reports.count)
			tell(review,
			     "There is no evidence to report on. Run `profctl watch PATH`, restart the program, and "
			     "let it run for --min-watched.");
	}
	vec_each(report, &review->reports)
		only_libraries &= is_unwatched_library(*report);
	vec_each(each, &review->reports) {
		const struct deadcode_report *report = *each;
		const char *earlier = report->changes.earlier_status;
		const bool is_same = earlier && streq(earlier, sufficiency_name(report->evidence.status));

		if (report->evidence.status == STATUS_SUFFICIENT) {
			if (earlier && !is_same)
				tell(review, "There is now evidence for %s.", report->path);
		} else if (only_libraries || !is_unwatched_library(report)) {
			review->sufficient = false;
			if ((repeats || !is_same) && ++lacks <= LACKS_NAMED)
				tell(review, "No evidence for %s. %s", report->path, report->evidence.message);
		}
	}
	if (lacks > LACKS_NAMED)
		tell(review, "No evidence for %zu more. Select one with --binary to learn why.", lacks - LACKS_NAMED);
}

static int64_t blind_time_of(const struct deadcode_report *report)
{
	int64_t sum_ns = 0;

	for (unsigned cause = 0; cause < BLIND_CAUSES; cause++)
		if (blind_cause_name(cause))
			sum_ns = time_add(sum_ns, report->coverage->observed.blind_ns[cause]);
	return sum_ns;
}

void review_tell_trust(const struct deadcode_report *report, struct strings *sentences)
{
	const struct observed *observed = &report->coverage->observed;
	const int64_t blind_ns = blind_time_of(report);

	vec_push(sentences, xasprintf("%s was watched for %s on %s host%s, through %s start%s, with %s blind time.",
				      report->path, format_duration(observed->sums.time.calendar_ns).text,
				      format_count(observed->sums.hosts).text, observed->sums.hosts == 1 ? "" : "s",
				      format_count(observed->starts).text, observed->starts == 1 ? "" : "s",
				      blind_ns ? format_duration(blind_ns).text : "no"));
	vec_each(caveat, &observed->caveats)
		vec_push(sentences, xasprintf("  %s", *caveat));
}

/* Counts them all in `named`, and names the first few. */
static void name_change(struct review *review, size_t *named, const char *change, const char *name, const char *file,
			uint64_t line)
{
	if (++*named > CHANGES_NAMED)
		return;
	if (*file)
		tell(review, "  %s: %s  %s:%" PRIu64, change, name, file, line);
	else
		tell(review, "  %s: %s", change, name);
}

static void count_unnamed(struct review *review, size_t *named)
{
	if (*named > CHANGES_NAMED)
		tell(review, "  and %s more, which the report lists", format_count(*named - CHANGES_NAMED).text);
	*named = 0;
}

static void name_changes(struct review *review, const struct deadcode_report *report)
{
	const struct coverage *coverage = report->coverage;
	const struct survey *survey = coverage->survey;
	size_t named = 0;

	vec_each(function, &report->changes.lists[FATE_REVIVED])
		name_change(review, &named, "back to life", (*function)->name, (*function)->file, (*function)->line);
	vec_each(region, &report->changes.revived_regions)
		name_change(review, &named, "back to life, lines of", (*region)->function, (*region)->file,
			    (*region)->line);
	count_unnamed(review, &named);
	vec_each(finding, &report->lists[LIST_DEAD]) {
		const struct verdict *verdict = finding_verdict(report, finding);
		CLEANUP(freep) char *name = finding->is_new ? verdict_name(coverage, verdict) : NULL;

		if (name)
			name_change(review, &named, finding->shared_source ? "new, but keep its source" : "new", name,
				    verdict_file(coverage, verdict), verdict->function->line);
	}
	vec_each(finding, &report->regions) {
		const struct dead_region *region = &coverage->lines.regions.items[finding->position];
		const uint32_t symbol = survey->blocks.source_functions.items[region->source_function].name;
		CLEANUP(freep) char *name = finding->is_new ? demangle(survey_string(survey, symbol)) : NULL;

		if (name)
			name_change(review, &named, "new, lines of", name, survey_string(survey, region->file),
				    region->line);
	}
	count_unnamed(review, &named);
	if (report->changes.new_count || report->changes.new_regions)
		review_tell_trust(report, &review->news);
}

static void tell_findings(struct review *review, const struct deadcode_report *report)
{
	const struct deadcode_changes *changes = &report->changes;
	const struct code_size dead = report->totals[LIST_DEAD];
	size_t revived = changes->lists[FATE_REVIVED].count, gone = changes->lists[FATE_GONE].count;

	if (changes->new_count || revived || gone)
		tell(review, "%s since the baseline: %s new, %s back to life, %s gone.", report->path,
		     format_count(changes->new_count).text, format_count(revived).text, format_count(gone).text);
	else if (!changes->compared && dead.functions)
		tell(review, "%s: %s never entered in %s function%s.", report->path, format_size(dead.bytes).text,
		     format_count(dead.functions).text, dead.functions == 1 ? "" : "s");
	else if (!changes->compared && report->weak.functions)
		tell(review, "%s has functions that were not seen to run.", report->path);

	const size_t regions = changes->compared ? changes->new_regions : report->regions.count;

	if (regions)
		tell(review, "%s has %s %sregion%s that never ran, in functions that did.", report->path,
		     format_count(regions).text, changes->compared ? "new " : "", regions == 1 ? "" : "s");
	if (changes->revived_regions.count)
		tell(review, "%s has %s region%s that came back to life.", report->path,
		     format_count(changes->revived_regions.count).text, changes->revived_regions.count == 1 ? "" : "s");
	if (review->names_changes)
		name_changes(review, report);
}

static bool is_too_blind(const struct blind_gate *gate, const struct deadcode_report *report)
{
	const int64_t blind_ns = blind_time_of(report);
	const double all_ns = (double)blind_ns + (double)report->coverage->observed.sums.time.summed_ns;

	return gate->ns >= 0 ? blind_ns > gate->ns : (double)blind_ns * 1e6 > all_ns * (double)gate->ppm;
}

static void check_gates(struct review *review)
{
	const size_t told = review->news.count;
	uint64_t new_count = 0;

	if (review->dead.bytes > review->gate_bytes)
		tell(review, "The gate fails: %s bytes were never entered, and --fail-over allows %s.",
		     format_count(review->dead.bytes).text, format_count(review->gate_bytes).text);
	vec_each(report, &review->reports) {
		new_count += (*report)->changes.new_count + (*report)->changes.new_regions;
		if (review->blind_gate.text && is_too_blind(&review->blind_gate, *report))
			tell(review, "The gate fails: %s has %s of blind time, and --fail-blind allows %s.",
			     (*report)->path, format_duration(blind_time_of(*report)).text, review->blind_gate.text);
	}
	if (review->gates_new && new_count)
		tell(review, "The gate fails: %s finding%s new since the baseline.", format_count(new_count).text,
		     new_count == 1 ? " is" : "s are");
	review->gate_holds = review->sufficient && review->news.count == told;
	if (review_has_gate(review) && !review->sufficient && review->news.count == told)
		tell(review, "The gate fails for want of evidence.");
}

void review_run(struct review *review)
{
	vec_each(report, &review->reports) {
		deadcode_report_fill(*report, &review->settings, &review->ignore);
		review->dead.functions += (*report)->totals[LIST_DEAD].functions;
		review->dead.bytes = count_add(review->dead.bytes, (*report)->totals[LIST_DEAD].bytes);
	}
	if (review->has_baseline)
		baseline_compare(&review->baseline, review->reports.items, review->reports.count);
	tell_lack_of_evidence(review);
	vec_each(report, &review->reports)
		tell_findings(review, *report);
	vec_each(earlier, &review->baseline.binaries) {
		if (earlier->paired || !earlier->dead.count)
			continue;
		vec_push(&review->missing, xstrdup(earlier->path));
		tell(review, "%s is in the baseline, but not in this report.", earlier->path);
	}
	check_gates(review);
}

void review_clear(struct review *review)
{
	ignore_list_clear(&review->ignore);
	baseline_clear(&review->baseline);
	free(TAKE(review->unmatched));
	vec_clear(&review->reports);
	strings_clear(&review->missing);
	strings_clear(&review->news);
}
