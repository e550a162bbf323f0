#include "analysis/coverage/verdict.h"

#include <inttypes.h>

#include "analysis/binary/demangle.h"

void verdict_add_run(struct verdict *verdict, const struct mark *mark)
{
	verdict->first_ns = verdict->kinds ? MIN(verdict->first_ns, mark->first_ns) : mark->first_ns;
	verdict->last_ns = MAX(verdict->last_ns, MAX(mark->first_ns, mark->last_ns));
	verdict->samples = count_add(verdict->samples, mark->samples);
	verdict->kinds |= mark->kinds & MARK_RUN_BITS;
}

const char *coverage_state_name(enum coverage_state state)
{
	static const char *const names[COVERAGE_STATES] = {
		[COVERAGE_EXECUTED] = "executed",	[COVERAGE_NEVER_ENTERED] = "never-entered",
		[COVERAGE_INLINED] = "inlined",		[COVERAGE_UNSEEN] = "unseen",
		[COVERAGE_UNWATCHABLE] = "unwatchable",
	};

	return names[state];
}

char *verdict_name(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct surveyed_function *function = verdict->function;
	const char *name = survey_string(coverage->survey, function->source_name ?: function->name);

	return *name ? demangle(name) : xasprintf("fn_%" PRIx64, function->vaddr);
}

struct strings verdict_aliases(const struct coverage *coverage, const struct verdict *verdict)
{
	const struct survey *survey = coverage->survey;
	struct strings aliases = { 0 };

	for (uint32_t at = verdict->function->leader; at != SURVEY_NONE; at = coverage->next_part[at]) {
		const struct surveyed_function *part = &survey->functions.items[at];

		for (uint32_t i = 0; i < part->alias_count; i++)
			vec_push(&aliases,
				 demangle(survey_string(survey, survey->aliases.items[part->first_alias + i])));
	}
	return aliases;
}
