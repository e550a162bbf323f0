/* Which functions the compiler wrote: implicit and defaulted members, static initialisers and thunks. */
#include "analysis/binary/survey/internal.h"

static bool has_generated_name(const char *name)
{
	static const char *const prefixes[] = {
		"_GLOBAL__",
		"_Z41__static_initialization_and_destruction_",
		"__static_initialization_and_destruction_",
		"__cxx_global_",
		"__tcf_",
		"__tls_init",
		"__clang_call_terminate",
		"OUTLINED_FUNCTION_",
		"_ZT", /* thunks, and the initialisers and wrappers of thread-local variables */
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return false;
}

/* The leader decides, since the thunks and outlined parts of a written function are artificial too. */
void surveying_flag_sourceless(struct surveying *s)
{
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		struct surveyed_function *function = &s->survey.functions.items[i];

		if (function->leader == i && ((s->notes[i].is_implicit && !s->notes[i].is_written) ||
					      has_generated_name(survey_string(&s->survey, function->name))))
			function->flags |= SURVEYED_NO_SOURCE;
	}
	survey_spread_flags(&s->survey, SURVEYED_NO_SOURCE);
}
