#include "analysis/binary/survey/survey.h"

uint32_t survey_find(const struct survey *survey, uint64_t vaddr)
{
	const struct surveyed_function *functions = survey->functions.items;

	if (!survey->functions.count || vaddr < functions[0].vaddr)
		return SURVEY_NONE;

	const size_t at = vaddr >= vec_last(&survey->functions)->vaddr
				  ? survey->functions.count - 1
				  : vec_upper_bound(&survey->functions, vaddr, vaddr) - 1;

	return vaddr - functions[at].vaddr < functions[at].size ? (uint32_t)at : SURVEY_NONE;
}

uint32_t survey_find_start(const struct survey *survey, uint64_t vaddr)
{
	const uint32_t position = survey_find(survey, vaddr);

	return position != SURVEY_NONE && survey->functions.items[position].vaddr == vaddr ? position : SURVEY_NONE;
}

void survey_flag_start(struct survey *survey, uint64_t vaddr, uint8_t flags)
{
	const uint32_t position = survey_find(survey, vaddr);

	if (position != SURVEY_NONE && survey->functions.items[position].vaddr == vaddr)
		survey->functions.items[position].flags |= flags;
	else if (position != SURVEY_NONE && flags & SURVEYED_ADDRESS_TAKEN)
		vec_push(&survey->labels, vaddr);
}

void survey_spread_flags(struct survey *survey, uint16_t flags)
{
	vec_each(function, &survey->functions)
		survey->functions.items[function->leader].flags |= function->flags & flags;
	vec_each(function, &survey->functions)
		function->flags |= survey->functions.items[function->leader].flags & flags;
}

const char *obstacle_reason(enum obstacle obstacle)
{
	static const char *const reasons[OBSTACLES] = {
		[OBSTACLE_NONE] = "it can be probed",
		[OBSTACLE_NOT_SURVEYED] = "the binary's file was not at hand",
		[OBSTACLE_NO_UNWIND_ENTRY] = "no unwind entry shows that a function starts here",
		[OBSTACLE_UNPROVEN_START] = "it has no symbol, and nothing calls it or takes its address",
		[OBSTACLE_INSTRUCTION] = "no instruction at its start is safe to probe",
		[OBSTACLE_SIDE_ENTRY] = "other code enters it past its first instruction",
		[OBSTACLE_COLD_PART] = "it is the cold part of another function",
		[OBSTACLE_CHECKED] = "a FIPS self-test checks its code, and a probe would fail the test",
		[OBSTACLE_COPIED] = "the program may copy its code to huge pages, where a probe would kill it",
		[OBSTACLE_PATCHED] = "XRay may rewrite its code as the program runs",
	};

	return reasons[obstacle < OBSTACLES ? obstacle : OBSTACLE_NOT_SURVEYED];
}

void survey_clear(struct survey *survey)
{
	vec_clear(&survey->functions);
	vec_clear(&survey->aliases);
	vec_clear(&survey->hosts);
	block_table_clear(&survey->blocks);
	reference_table_clear(&survey->references);
	vec_clear(&survey->only_inlined);
	bytes_clear(&survey->strings);
	vec_clear(&survey->changes.relocated);
	vec_clear(&survey->labels);
	*survey = (struct survey){ .starter = SURVEY_NONE };
}
