#include "analysis/coverage/deadcode/deadcode.h"

#include <inttypes.h>

#include "analysis/coverage/deadcode/regions.h"
#include "analysis/coverage/deadcode/sources.h"
#include "common/base/text/text.h"

bool deadcode_would_list(const struct verdict *verdict, const struct deadcode_settings *settings)
{
	if (!settings->include_unseen)
		return verdict_is_dead(verdict, settings->min_watched_ns);
	return verdict_is_dead(verdict, 0) || (verdict->state == COVERAGE_UNSEEN && verdict_has_source(verdict));
}

/* LISTS if it is in none. */
static enum finding_list list_of(const struct verdict *verdict, const struct source_use *use,
				 const struct deadcode_settings *settings)
{
	if (deadcode_would_list(verdict, settings))
		return use->kind ? LIST_USED_ELSEWHERE : LIST_DEAD;
	if (verdict_is_startup_only(verdict) && verdict_has_source(verdict))
		return LIST_STARTUP_ONLY;
	if (!verdict_has_source(verdict) ||
	    (verdict->watched_ns < settings->min_watched_ns && !settings->include_unseen))
		return LISTS;
	if (verdict->machine_code_only)
		return LIST_INLINING_UNKNOWN;
	if (verdict->function->flags & SURVEYED_ONLY_INLINED)
		return LISTS;
	return verdict->state == COVERAGE_INLINED && verdict->maybe ? LIST_MAYBE_INLINED : LISTS;
}

char *deadcode_source_name(const struct deadcode_report *report, const struct verdict *verdict)
{
	const char *name = survey_string(report->coverage->survey, verdict->function->source_name);

	return *name ? text_inert(name) : xasprintf("%s+%#" PRIx64, report->identity, verdict->function->vaddr);
}

static bool is_ignored(const struct deadcode_report *report, const struct verdict *verdict, struct ignore_list *ignore)
{
	if (!ignore->patterns.count)
		return false;

	CLEANUP(strings_clear) struct strings names = verdict_aliases(report->coverage, verdict);

	vec_push(&names, verdict_name(report->coverage, verdict));
	vec_push(&names, xstrdup(survey_string(report->coverage->survey, verdict->function->name)));
	vec_push(&names, deadcode_source_name(report, verdict));
	return ignore_list_matches(ignore, &names, verdict_file(report->coverage, verdict));
}

static void fill_lists(struct deadcode_report *report, const struct deadcode_settings *settings,
		       struct ignore_list *ignore)
{
	CLEANUP(freep) bool *shared = deadcode_shared_sources(report->coverage, settings->min_watched_ns);

	for (uint32_t i = 0; i < report->coverage->verdicts.count; i++) {
		const struct verdict *verdict = &report->coverage->verdicts.items[i];
		const char *file = verdict_file(report->coverage, verdict);
		enum finding_list list = list_of(verdict, &report->uses[i], settings);
		bool weak = !verdict_is_idle(verdict, settings->min_watched_ns), dead = list == LIST_DEAD;

		/* Machine code without a file may be the user's, so its lack of debug information stays in sight. */
		if (!scope_has(&report->scope, file) && (*file || list != LIST_INLINING_UNKNOWN)) {
			report->is_ignored[i] = dead;
			continue;
		}
		code_size_add(&report->states[verdict->state], verdict->size);
		if (weak && verdict->state == COVERAGE_NEVER_ENTERED)
			code_size_add(&report->pending, verdict->size);
		if (list == LISTS || (list == LIST_STARTUP_ONLY &&
				      report->coverage->grounds.time.calendar_ns < settings->min_watched_ns))
			continue;
		if (!is_ignored(report, verdict, ignore)) {
			vec_push(&report->lists[list], { verdict->size, i, weak, dead && !weak && shared[i] });
			code_size_add(dead && weak ? &report->weak : &report->totals[list], verdict->size);
		} else if (dead) {
			report->is_ignored[i] = true;
			code_size_add(&report->ignored, verdict->size);
		}
	}
}

static void fill_regions(struct deadcode_report *report, const struct deadcode_settings *settings,
			 struct ignore_list *ignore)
{
	const struct coverage *coverage = report->coverage;

	for (uint32_t i = 0; i < coverage->lines.regions.count; i++) {
		const struct dead_region *region = &coverage->lines.regions.items[i];
		const struct verdict *function = region_verdict(coverage, region);
		const char *file = survey_string(coverage->survey, region->file);
		const bool weak = region->watched_ns < settings->min_watched_ns;

		/* Every Go program holds the runtime, whose thousands of regions would bury its own. */
		if (!scope_has(&report->scope, file) || scope_is_go_library(&report->scope, file))
			continue;
		if (function && (!weak || settings->include_unseen) &&
		    !report->uses[coverage->verdicts.count + i].kind && !is_ignored(report, function, ignore))
			vec_push(&report->regions, { region->bytes, i, weak });
	}
}

static void fill_cuts(struct deadcode_report *report, struct ignore_list *ignore)
{
	const struct coverage *coverage = report->coverage;

	report->roles = xcalloc(coverage->verdicts.count + 1, sizeof(*report->roles));
	for (size_t i = 0; i < coverage->verdicts.count; i++) {
		const struct verdict *verdict = &coverage->verdicts.items[i];
		const bool is_unjudged =
			(verdict->state == COVERAGE_UNSEEN || verdict->state == COVERAGE_UNWATCHABLE) &&
			verdict_has_source(verdict) && !(verdict->function->flags & SURVEYED_ONLY_INLINED);

		if (scope_has(&report->scope, verdict_file(coverage, verdict)) &&
		    (is_unjudged || report->is_ignored[i] ||
		     (verdict->state == COVERAGE_INLINED && verdict->maybe && is_ignored(report, verdict, ignore))))
			report->roles[i] = ROLE_SHIELD;
	}
	vec_each(finding, &report->lists[LIST_USED_ELSEWHERE])
		report->roles[finding->position] = ROLE_SHIELD;
	vec_each(finding, &report->lists[LIST_DEAD])
		report->roles[finding->position] = finding->weak ? ROLE_SHIELD : ROLE_DEAD;
	cuts_find(coverage, report->roles, &report->cuts);
}

static int compare_by_size(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->size, a->size) ?: COMPARE(a->position, b->position);
}

void deadcode_report_fill(struct deadcode_report *report, const struct deadcode_settings *settings,
			  struct ignore_list *ignore)
{
	const struct coverage *coverage = report->coverage;

	report->is_ignored = xcalloc(coverage->verdicts.count + 1, sizeof(*report->is_ignored));
	fill_lists(report, settings, ignore);
	fill_regions(report, settings, ignore);
	fill_cuts(report, ignore);
	for (enum finding_list list = 0; list < LISTS; list++)
		vec_sort(&report->lists[list], compare_by_size);
	report->knows_silent_files = deadcode_silent_files(coverage, report->uses, report->is_ignored,
							   settings->min_watched_ns, &report->silent_files);
	report->evidence = sufficiency_of(coverage, report->uses, settings->min_watched_ns);
	/* Debug information is not needed for functions that the user wants to keep in any case. */
	if (report->evidence.status == STATUS_NO_DEBUG_INFO && !report->lists[LIST_INLINING_UNKNOWN].count) {
		free(report->evidence.message);
		report->evidence = (struct sufficiency){ STATUS_SUFFICIENT };
	}
}

void deadcode_report_clear(struct deadcode_report *report)
{
	free(TAKE(report->evidence.message));
	for (enum finding_list list = 0; list < LISTS; list++)
		findings_clear(&report->lists[list]);
	findings_clear(&report->regions);
	free(TAKE(report->roles));
	cuts_clear(&report->cuts);
	free(TAKE(report->is_ignored));
	scope_clear(&report->scope);
	strings_clear(&report->silent_files);
	vec_clear(&report->changes.revived_regions);
	vec_clear(&report->changes.undecided_regions);
	for (size_t i = 0; i < ARRAY_SIZE(report->changes.lists); i++)
		earlier_list_clear(&report->changes.lists[i]);
}
