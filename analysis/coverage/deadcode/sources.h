/* What verdicts say about source text, which is what gets deleted: one line of it may be behind many functions. */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"

/*
 * For each verdict, whether its first line is also that of a function which ran or may have: another instance of a
 * template, or another copy of a static function in a header. The caller frees it.
 */
bool *deadcode_shared_sources(const struct coverage *coverage, int64_t min_watched_ns);
/*
 * The files in which nothing ran, in any program, as an array of sorted names; null if the binary allows no such proof.
 * `uses` is by verdict.
 */
json_t *deadcode_silent_files(const struct coverage *coverage, const struct source_use *uses, int64_t min_watched_ns);
/* What a demangled name is declared in, such as "app::Parser", without template arguments. "" if it is global. */
json_t *deadcode_namespace(const char *name);
