#include "analysis/deadcode.h"

#include <inttypes.h>

#include "analysis/deadcode_sources.h"
#include "common/units.h"

struct amount {
	uint64_t functions, bytes;
};

struct census {
	struct amount states[COVERAGE_STATES];
	struct amount dead, pending; /* never entered: watched for long enough, and not yet */
	int64_t longest_pending_ns;
};

DEFINE_VEC(ranking, const struct verdict *)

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
		} else if (verdict->state == COVERAGE_NEVER_ENTERED) {
			amount_add(&census.pending, verdict);
			census.longest_pending_ns = MAX(census.longest_pending_ns, verdict->watched_ns);
		}
	}
	return census;
}

static json_t *evidence_new(const char *status, int64_t remaining_ns, json_t *message)
{
	return json_pack("{sssoso}", "status", status, "remaining_ns", json_count(MAX(remaining_ns, 0)), "message",
			 message);
}

/* An empty list means "no dead code" only if every function that could be judged was, for long enough. */
static json_t *judge_evidence(const struct coverage *coverage, const struct census *census, int64_t needed_ns)
{
	int64_t watched_ns = census->pending.functions ? census->longest_pending_ns
						       : (int64_t)json_get_count(coverage->observed, "watched_ns");
	int64_t left_ns = needed_ns - watched_ns;
	bool judged = census->pending.functions || json_get_count(coverage->observed, "starts") ||
		      json_get_bool(coverage->observed, "instrumented");

	if (census->dead.functions)
		return evidence_new("sufficient", 0, json_null());
	if (!judged && !watched_ns && !json_get_count(coverage->observed, "from_ns"))
		return evidence_new("not-watched", needed_ns,
				    json_textf("It was not watched, and samples cannot show that code is dead. Run "
					       "`profctl watch` on it and restart it%s%s.",
					       needed_ns ? ", then let it run for " : "",
					       needed_ns ? format_duration(needed_ns).text : ""));
	if (!judged)
		return evidence_new("no-start", left_ns,
				    json_textf("No process has been watched from its start. Start or restart the "
					       "program%s%s.",
					       left_ns > 0 ? ", then let it run for at least " : "",
					       left_ns > 0 ? format_duration(left_ns).text : ""));
	if (left_ns > 0)
		return evidence_new("too-short", left_ns,
				    json_textf("It has been watched for %s of the %s needed. Let it run for another "
					       "%s, or lower --min-watched.",
					       format_duration(watched_ns).text, format_duration(needed_ns).text,
					       format_duration(left_ns).text));
	if (census->states[COVERAGE_UNSEEN].functions || !census->states[COVERAGE_EXECUTED].functions)
		return evidence_new("incomplete", 0,
				    json_text("The functions that were not seen to run could not be watched. "
					      "`profctl coverage` gives the reason for each."));
	return evidence_new("sufficient", 0, json_null());
}

static int compare_by_size(const void *left, const void *right)
{
	const struct verdict *a = *(const struct verdict *const *)left, *b = *(const struct verdict *const *)right;

	return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a, b);
}

static json_t *source_name(const struct coverage *coverage, const struct deadcode_settings *settings,
			   const struct surveyed_function *function)
{
	const char *name = survey_string(coverage->survey, function->source_name);

	return *name ? json_text(name) : json_textf("%s+%#" PRIx64, settings->identity, function->vaddr);
}

static json_t *describe_ranked(const struct coverage *coverage, const struct deadcode_settings *settings,
			       struct ranking *ranking, const bool *shared)
{
	json_t *list = json_array();

	vec_sort(ranking, compare_by_size);
	vec_each(item, ranking) {
		const struct verdict *verdict = *item;
		json_t *object = verdict_describe(coverage, verdict);

		json_put(object, "source_name", source_name(coverage, settings, verdict->function));
		if (!verdict->function->file)
			json_put(object, "namespace", deadcode_namespace(json_get_text(object, "name")));
		if (!verdict_is_dead(verdict, settings->min_watched_ns))
			json_put(object, "weak", json_true());
		else if (shared[verdict - coverage->verdicts.items])
			json_put(object, "shared_source", json_true());
		json_array_append_new(list, object);
	}
	return list;
}

static json_t *describe_briefly(const struct coverage *coverage, const struct deadcode_settings *settings,
				const struct verdict *verdict)
{
	const struct surveyed_function *function = verdict->function;
	json_t *object = json_object();

	json_put(object, "source_name", source_name(coverage, settings, function));
	json_put(object, "state", json_text(coverage_state_name(verdict->state)));
	if (function->file) {
		json_put(object, "file", json_text(survey_string(coverage->survey, function->file)));
		json_put(object, "line", json_count(function->line));
	}
	return object;
}

static void put_lists(const struct coverage *coverage, const struct deadcode_settings *settings, json_t *report)
{
	CLEANUP(freep) bool *shared = deadcode_shared_sources(coverage, settings->min_watched_ns);
	CLEANUP(ranking_clear) struct ranking listed = { 0 };
	CLEANUP(ranking_clear) struct ranking maybe = { 0 };
	json_auto_t *others = json_array();

	vec_each(verdict, &coverage->verdicts) {
		bool weak = verdict->state == COVERAGE_UNSEEN || verdict->state == COVERAGE_NEVER_ENTERED;

		if (verdict_is_dead(verdict, settings->min_watched_ns) || (weak && settings->include_unseen)) {
			vec_push(&listed, verdict);
			continue;
		}
		if (verdict->state == COVERAGE_INLINED && verdict->maybe &&
		    (verdict->watched_ns >= settings->min_watched_ns || settings->include_unseen))
			vec_push(&maybe, verdict);
		if (settings->others)
			json_array_append_new(others, describe_briefly(coverage, settings, verdict));
	}
	json_put(report, "functions", describe_ranked(coverage, settings, &listed, shared));
	json_put(report, "maybe_inlined", describe_ranked(coverage, settings, &maybe, shared));
	if (settings->others)
		json_put(report, "others", TAKE(others));
}

void deadcode_report(const struct coverage *coverage, const struct deadcode_settings *settings, json_t *report)
{
	struct census census = take_census(coverage, settings->min_watched_ns);
	json_t *states = json_object();

	for (enum coverage_state state = 0; state < COVERAGE_STATES; state++)
		json_put(states, coverage_state_name(state), amount_describe(&census.states[state]));
	json_put(report, "observed", json_incref(coverage->observed));
	json_put(report, "evidence", judge_evidence(coverage, &census, settings->min_watched_ns));
	json_put(report, "states", states);
	json_put(report, "pending", amount_describe(&census.pending));
	json_put(report, "silent_files", deadcode_silent_files(coverage, settings->min_watched_ns));
	put_lists(coverage, settings, report);
}
