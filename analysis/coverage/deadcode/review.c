#include "analysis/coverage/deadcode/review.h"

#include "common/base/text/quantity.h"

#define tell(review, ...) vec_push(&(review)->news, xasprintf(__VA_ARGS__))

/* A process maps many libraries that nobody meant to watch. They fail no gate as long as there is another binary. */
static bool is_unwatched_library(const struct deadcode_report *report)
{
	return !report->executable && report->evidence.status == STATUS_NOT_WATCHED;
}

static void tell_lack_of_evidence(struct review *review)
{
	bool only_libraries = true;

	if (review->unmatched)
		tell(review, "Nothing is selected: %s.", review->unmatched);
	if (!review->reports.count)
		tell(review, "There is no evidence to report on. Run `profctl watch PATH`, restart the program, and "
			     "let it run for --min-watched.");
	vec_each(report, &review->reports)
		only_libraries &= is_unwatched_library(*report);
	vec_each(report, &review->reports)
		if ((*report)->evidence.status != STATUS_SUFFICIENT &&
		    (only_libraries || !is_unwatched_library(*report)))
			tell(review, "No evidence for %s. %s", (*report)->path, (*report)->evidence.message);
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
}

void review_run(struct review *review)
{
	vec_each(report, &review->reports) {
		deadcode_report_fill(*report, &review->settings, &review->ignore);
		review->dead.functions += (*report)->totals[LIST_DEAD].functions;
		review->dead.bytes = count_add(review->dead.bytes, (*report)->totals[LIST_DEAD].bytes);
	}
	tell_lack_of_evidence(review);
	review->sufficient = !review->news.count;
	if (review->has_baseline)
		baseline_compare(&review->baseline, review->reports.items, review->reports.count);
	vec_each(report, &review->reports)
		tell_findings(review, *report);
	vec_each(earlier, &review->baseline.binaries) {
		if (earlier->paired || !earlier->dead.count)
			continue;
		vec_push(&review->missing, xstrdup(earlier->path));
		tell(review, "%s is in the baseline, but not in this report.", earlier->path);
	}
	review->gate_holds = review->sufficient && review->dead.bytes <= review->gate_bytes;
	if (review->dead.bytes > review->gate_bytes)
		tell(review, "The gate fails: %s bytes were never entered, and --fail-over allows %s.",
		     format_count(review->dead.bytes).text, format_count(review->gate_bytes).text);
	else if (review->gate_bytes != NO_GATE && !review->sufficient)
		tell(review, "The gate fails for want of evidence.");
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
