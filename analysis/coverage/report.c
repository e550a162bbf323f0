/* Verdicts as JSON. What has nothing to say is left out, since a report can hold some 100,000 of them. */
#include "analysis/coverage/coverage.h"

#include <inttypes.h>

#include "analysis/binary/demangle.h"
#include "analysis/coverage/deadcode/sources.h"

const char *coverage_state_name(enum coverage_state state)
{
	static const char *const names[COVERAGE_STATES] = {
		[COVERAGE_EXECUTED] = "executed",	[COVERAGE_NEVER_ENTERED] = "never-entered",
		[COVERAGE_INLINED] = "inlined",		[COVERAGE_UNSEEN] = "unseen",
		[COVERAGE_UNWATCHABLE] = "unwatchable",
	};

	return names[state];
}

static void put_names(json_t *object, const struct survey *survey, const struct surveyed_function *function)
{
	const char *symbol = survey_string(survey, function->name);
	const char *source_name = survey_string(survey, function->source_name ?: function->name);
	CLEANUP(freep) char *name = *source_name ? demangle(source_name) : xasprintf("fn_%" PRIx64, function->vaddr);

	json_put(object, "name", json_text(name));
	if (*symbol && !streq(symbol, name))
		json_put(object, "symbol", json_text(symbol));
}

static void put_parts(json_t *object, const struct coverage *coverage, const struct surveyed_function *leader)
{
	const struct survey *survey = coverage->survey;
	uint32_t first = (uint32_t)(leader - survey->functions.items);
	json_t *parts = coverage->next_part[first] == SURVEY_NONE ? NULL : json_array(), *aliases = NULL;

	for (uint32_t at = first; at != SURVEY_NONE; at = coverage->next_part[at]) {
		const struct surveyed_function *part = &survey->functions.items[at];

		if (parts)
			json_array_append_new(
				parts, json_pack("{so so so}", "symbol", json_text(survey_string(survey, part->name)),
						 "address", json_address(part->vaddr), "size", json_count(part->size)));
		for (uint32_t i = 0; i < part->alias_count; i++) {
			CLEANUP(freep)
			char *alias = demangle(survey_string(survey, survey->aliases.items[part->first_alias + i]));

			aliases = aliases ?: json_array();
			json_array_append_new(aliases, json_text(alias));
		}
	}
	if (aliases)
		json_put(object, "aliases", aliases);
	if (parts)
		json_put(object, "parts", parts);
}

static void put_evidence(json_t *object, const struct verdict *verdict)
{
	static const struct {
		uint8_t kind;
		const char *name;
	} kinds[] = {
		{ MARK_SAMPLE, "sample" },
		{ MARK_BRANCH, "branch" },
		{ MARK_PROBE, "probe" },
		{ MARK_INSTRUMENTATION, "instrumentation" },
	};
	json_t *evidence = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (verdict->kinds & kinds[i].kind)
			json_array_append_new(evidence, json_string_nocheck(kinds[i].name));
	json_put(object, "evidence", evidence);
	json_put(object, "first_ns", json_integer(verdict->first_ns));
	json_put(object, "last_ns", json_integer(verdict->last_ns));
	json_put(object, "samples", json_count(verdict->samples));
}

json_t *verdict_describe(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct surveyed_function *function = verdict->function;
	json_t *object = json_object();

	put_names(object, coverage->survey, function);
	json_put(object, "address", json_address(function->vaddr));
	json_put(object, "size", json_count(verdict->size));
	json_put(object, "state", json_string_nocheck(coverage_state_name(verdict->state)));
	if (function->file)
		json_put(object, "file", json_text(survey_string(coverage->survey, function->file)));
	if (function->line)
		json_put(object, "line", json_count(function->line));
	if (function->last_line)
		json_put(object, "last_line", json_count(function->last_line));
	put_parts(object, coverage, function);
	if (verdict->state == COVERAGE_EXECUTED)
		put_evidence(object, verdict);
	if (verdict->state == COVERAGE_NEVER_ENTERED || verdict->state == COVERAGE_INLINED) {
		json_put(object, "watched_ns", json_integer(verdict->watched_ns));
		json_put(object, "host_watched_ns", json_integer(verdict->host_watched_ns));
	}
	if (verdict->machine_code_only)
		json_put(object, "inlining_unknown", json_true());
	if (!verdict_has_source(verdict))
		json_put(object, "no_source", json_true());
	if (verdict->reason)
		json_put(object, "reason", json_string_nocheck(verdict->reason));
	if (verdict->state == COVERAGE_INLINED)
		json_put(object, "maybe", json_boolean(verdict->maybe));
	return object;
}
