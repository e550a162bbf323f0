/* What verdicts say about source text, which is what gets deleted: one line of it may be behind many functions. */
#pragma once

#include "analysis/coverage/deadcode/source_use.h"

/*
 * For each verdict, whether its first line is also that of a function which ran or may have: another instance of a
 * template, or another copy of a static function in a header. The caller frees it.
 */
bool *deadcode_shared_sources(const struct coverage *coverage, int64_t min_watched_ns);
/*
 * The sorted names of the files in which nothing ran, in any program. False if the binary allows no such proof.
 * `uses` and `kept`, which marks the functions that the user wants to keep, are by verdict.
 */
bool deadcode_silent_files(const struct coverage *coverage, const struct source_use *uses, const bool *kept,
			   int64_t min_watched_ns, struct strings *ret);
/* What a demangled name is declared in, such as "app::Parser", without template arguments. "" if it is global. */
char *deadcode_namespace(const char *name);
