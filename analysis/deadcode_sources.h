/* What verdicts say about source text, which is what gets deleted: one line of it may be behind many functions. */
#pragma once

#include "analysis/coverage.h"

/*
 * For each verdict, whether its first line is also that of a function which ran or may have: another instance of a
 * template, or another copy of a static function in a header. The caller frees it.
 */
bool *deadcode_shared_sources(const struct coverage *coverage, int64_t min_watched_ns);
/* The files in which nothing ran, as an array of sorted names; null if the binary allows no such proof. */
json_t *deadcode_silent_files(const struct coverage *coverage, int64_t min_watched_ns);
/* What a demangled name is declared in, such as "app::Parser", without template arguments. "" if it is global. */
json_t *deadcode_namespace(const char *name);

static inline bool verdict_is_dead(const struct verdict *verdict, int64_t min_watched_ns)
{
	return verdict->state == COVERAGE_NEVER_ENTERED && verdict->watched_ns >= min_watched_ns;
}
