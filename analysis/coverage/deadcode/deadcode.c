#include "analysis/coverage/deadcode/deadcode.h"

#include <inttypes.h>

#include "analysis/coverage/deadcode/sources.h"
#include "analysis/coverage/deadcode/sufficiency.h"

struct amount {
	uint64_t functions, bytes;
};

struct census {
	struct amount states[COVERAGE_STATES];
	struct amount dead, pending; /* never entered: watched for long enough, and not yet */
};

DEFINE_VEC(ranking, const struct verdict *)

/* The lists of a report. */
enum finding {
	FINDING_LISTED,
	FINDING_MAYBE_INLINED,
	FINDING_INLINING_UNKNOWN,
	FINDING_USED_ELSEWHERE,
	FINDING_NONE,
};

static void amount_add(struct amount *amount, const struct verdict *verdict)
{
	amount->functions++;
	amount->bytes = count_add(amount->bytes, verdict->size);
}

static json_t *amount_describe(const struct amount *amount)
{
	return json_pack("{soso}", "functions", json_count(amount->functions), "bytes", json_count(amount->bytes));
}

static struct census take_census(const struct coverage *coverage, int64_t min_watched_ns)
{
	struct census census = { 0 };

	vec_each(verdict, &coverage->verdicts) {
		amount_add(&census.states[verdict->state], verdict);
		if (verdict_is_dead(verdict, min_watched_ns)) {
			amount_add(&census.dead, verdict);
		} else if (verdict->state == COVERAGE_NEVER_ENTERED && !verdict_is_idle(verdict, min_watched_ns)) {
			amount_add(&census.pending, verdict);
		}
	}
	return census;
}

static int compare_by_size(const void *left, const void *right)
{
	const struct verdict *a = *(const struct verdict *const *)left, *b = *(const struct verdict *const *)right;

	return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a, b);
}

static const struct source_use *use_of(const struct deadcode_subject *subject, const struct verdict *verdict)
{
	return &subject->uses[verdict - subject->coverage->verdicts.items];
}

bool deadcode_would_list(const struct verdict *verdict, const struct deadcode_settings *settings)
{
	if (!settings->include_unseen)
		return verdict_is_dead(verdict, settings->min_watched_ns);
	return verdict_is_dead(verdict, 0) || (verdict->state == COVERAGE_UNSEEN && verdict_has_source(verdict));
}

static enum finding finding_of(const struct deadcode_subject *subject, const struct deadcode_settings *settings,
			       const struct verdict *verdict)
{
	if (deadcode_would_list(verdict, settings))
		return use_of(subject, verdict)->kind ? FINDING_USED_ELSEWHERE : FINDING_LISTED;
	if (!verdict_has_source(verdict) ||
	    (verdict->watched_ns < settings->min_watched_ns && !settings->include_unseen))
		return FINDING_NONE;
	if (verdict->machine_code_only)
		return FINDING_INLINING_UNKNOWN;
	return verdict->state == COVERAGE_INLINED && verdict->maybe ? FINDING_MAYBE_INLINED : FINDING_NONE;
}

static json_t *source_name(const struct deadcode_subject *subject, const struct surveyed_function *function)
{
	const char *name = survey_string(subject->coverage->survey, function->source_name);

	return *name ? json_text(name) : json_textf("%s+%#" PRIx64, subject->identity, function->vaddr);
}

static void put_use(json_t *object, const struct source_use *use)
{
	static const char *const names[] = {
		[USE_UNJUDGED] = "too-early", [USE_POSSIBLE] = "may-have-run", [USE_RAN] = "ran"
	};

	if (!use->kind)
		return;
	json_put(object, "elsewhere", json_text(names[use->kind]));
	json_put(object, "program", json_text(use->program));
}

static json_t *describe_ranked(const struct deadcode_subject *subject, const struct deadcode_settings *settings,
			       struct ranking *ranking, const bool *shared)
{
	json_t *list = json_array();

	vec_sort(ranking, compare_by_size);
	vec_each(item, ranking) {
		const struct verdict *verdict = *item;
		json_t *object = verdict_describe(subject->coverage, verdict);

		json_put(object, "source_name", source_name(subject, verdict->function));
		put_use(object, use_of(subject, verdict));
		if (!verdict->function->file)
			json_put(object, "namespace", deadcode_namespace(json_get_text(object, "name")));
		if (!verdict_is_idle(verdict, settings->min_watched_ns))
			json_put(object, "weak", json_true());
		else if (shared && shared[verdict - subject->coverage->verdicts.items])
			json_put(object, "shared_source", json_true());
		json_array_append_new(list, object);
	}
	return list;
}

static json_t *describe_briefly(const struct deadcode_subject *subject, const struct verdict *verdict)
{
	const struct surveyed_function *function = verdict->function;
	json_t *object = json_object();

	json_put(object, "source_name", source_name(subject, function));
	json_put(object, "state", json_text(coverage_state_name(verdict->state)));
	put_use(object, use_of(subject, verdict));
	if (function->file) {
		json_put(object, "file", json_text(survey_string(subject->coverage->survey, function->file)));
		json_put(object, "line", json_count(function->line));
	}
	return object;
}

static void put_lists(const struct deadcode_subject *subject, const struct deadcode_settings *settings, json_t *report)
{
	static const char *const keys[FINDING_NONE] = {
		[FINDING_LISTED] = "functions",
		[FINDING_MAYBE_INLINED] = "maybe_inlined",
		[FINDING_INLINING_UNKNOWN] = "inlining_unknown",
		[FINDING_USED_ELSEWHERE] = "used_elsewhere",
	};
	CLEANUP(freep) bool *shared = deadcode_shared_sources(subject->coverage, settings->min_watched_ns);
	struct ranking lists[FINDING_NONE] = { 0 };
	json_auto_t *others = json_array();

	vec_each(verdict, &subject->coverage->verdicts) {
		enum finding finding = finding_of(subject, settings, verdict);

		if (finding != FINDING_NONE)
			vec_push(&lists[finding], verdict);
		if (finding != FINDING_LISTED && settings->others)
			json_array_append_new(others, describe_briefly(subject, verdict));
	}
	for (enum finding finding = 0; finding < FINDING_NONE; finding++) {
		json_put(
			report, keys[finding],
			describe_ranked(subject, settings, &lists[finding], finding == FINDING_LISTED ? shared : NULL));
		ranking_clear(&lists[finding]);
	}
	if (settings->others)
		json_put(report, "others", TAKE(others));
}

void deadcode_report(const struct deadcode_subject *subject, const struct deadcode_settings *settings, json_t *report)
{
	const struct coverage *coverage = subject->coverage;
	struct census census = take_census(coverage, settings->min_watched_ns);
	json_t *states = json_object();

	for (enum coverage_state state = 0; state < COVERAGE_STATES; state++)
		json_put(states, coverage_state_name(state), amount_describe(&census.states[state]));
	json_put(report, "observed", json_incref(coverage->observed));
	json_put(report, "evidence", sufficiency_describe(coverage, subject->uses, settings->min_watched_ns));
	json_put(report, "states", states);
	json_put(report, "pending", amount_describe(&census.pending));
	json_put(report, "silent_files", deadcode_silent_files(coverage, subject->uses, settings->min_watched_ns));
	put_lists(subject, settings, report);
}
