#include "analysis/coverage/deadcode/sources.h"

#include <ctype.h>

#include "analysis/binary/demangle.h"
#include "analysis/coverage/source_path.h"
#include "common/base/map.h"

/* An idle function that the compiler wrote has a place in the source, but is no reason to keep that. */
static bool keeps_source(const struct verdict *verdict, int64_t min_watched_ns)
{
	return verdict->function->file && !verdict_is_dead(verdict, min_watched_ns) &&
	       (verdict_has_source(verdict) || !verdict_is_idle(verdict, min_watched_ns));
}

static uint64_t line_key(const struct coverage *coverage, const struct verdict *verdict)
{
	return hash_text(verdict_file(coverage, verdict)) + verdict->function->line;
}

bool *deadcode_shared_sources(const struct coverage *coverage, int64_t min_watched_ns)
{
	CLEANUP(map_clear) struct map live_lines = { 0 };
	bool *shared = xcalloc(coverage->verdicts.count + 1, sizeof(*shared));

	vec_each(verdict, &coverage->verdicts)
		if (verdict->function->line && keeps_source(verdict, min_watched_ns))
			map_put(&live_lines, line_key(coverage, verdict), verdict);
	vec_each(verdict, &coverage->verdicts)
		shared[verdict - coverage->verdicts.items] = verdict->function->flags & SURVEYED_SHARED_SOURCE ||
							     map_get(&live_lines, line_key(coverage, verdict));
	return shared;
}

/* As with link-time optimization, or one .c file included in another. */
static bool is_inlined_across_files(const struct survey *survey, const struct surveyed_function *function)
{
	const char *file = survey_string(survey, function->file);

	for (uint32_t i = 0; i < function->host_count && source_is_c_file(file); i++) {
		const struct surveyed_function *host =
			&survey->functions.items[survey->hosts.items[function->first_host + i]];
		const char *other = survey_string(survey, host->file);

		if (source_is_c_file(other) && !streq(other, file))
			return true;
	}
	return false;
}

/* An alias has no file, and the linker may have folded it from any. A constructor's aliases are only its variants. */
static bool may_be_folded(const struct survey *survey, const struct surveyed_function *function)
{
	if (!function->alias_count || (function->flags & SURVEYED_LOCAL))
		return false;

	CLEANUP(freep) char *name = demangle(survey_string(survey, function->name));

	for (uint32_t i = 0; i < function->alias_count; i++) {
		CLEANUP(freep)
		char *alias = demangle(survey_string(survey, survey->aliases.items[function->first_alias + i]));

		if (!starts_with(alias, name))
			return true;
	}
	return false;
}

/* Whether code that may have run can come from a file without any verdict showing it. */
static bool files_are_mixed(const struct coverage *coverage)
{
	const struct survey *survey = coverage->survey;

	vec_each(function, &survey->functions)
		if (is_inlined_across_files(survey, function) ||
		    strstr(survey_string(survey, function->name), ".lto_priv") ||
		    strstr(survey_string(survey, function->name), ".llvm."))
			return true;
	vec_each(verdict, &coverage->verdicts)
		if (verdict->state != COVERAGE_NEVER_ENTERED && verdict->function->file &&
		    may_be_folded(survey, verdict->function))
			return true;
	return false;
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

bool deadcode_silent_files(const struct coverage *coverage, const struct source_use *uses, const bool *kept,
			   int64_t min_watched_ns, struct strings *ret)
{
	CLEANUP(map_clear) struct map settled = { 0 }; /* the files that are in use, and then those listed too */

	if (!coverage->survey->has_dwarf || files_are_mixed(coverage))
		return false;
	vec_each(verdict, &coverage->verdicts) {
		size_t at = verdict - coverage->verdicts.items;

		if (keeps_source(verdict, min_watched_ns) || uses[at].file_in_use || kept[at])
			map_put(&settled, hash_text(verdict_file(coverage, verdict)), verdict);
	}
	vec_each(verdict, &coverage->verdicts) {
		const char *file = verdict_file(coverage, verdict);

		if (verdict_is_dead(verdict, min_watched_ns) && !map_put(&settled, hash_text(file), verdict) &&
		    source_is_c_file(file))
			vec_push(ret, xstrdup(file));
	}
	vec_sort(ret, compare_paths);
	return true;
}

static bool is_operator(const char *text)
{
	size_t length = strlen("operator");

	return starts_with(text, "operator") && !isalnum((unsigned char)text[length]) && text[length] != '_';
}

char *deadcode_namespace(const char *name)
{
	static const char anonymous[] = "(anonymous namespace)";
	char *plain = xcalloc(strlen(name) + 1, 1);
	size_t length = 0, scope = 0, depth = 0;

	for (const char *at = name; *at; at++) {
		if (starts_with(at, anonymous) && !depth) {
			length = stpcpy(plain + length, anonymous) - plain;
			at += strlen(anonymous) - 1;
		} else if (*at == '<' || (*at == '>' && depth && at[-1] != '-')) {
			depth = *at == '<' ? depth + 1 : depth - 1;
		} else if (depth) {
			continue;
		} else if (*at == '(' || (length == (scope ? scope + 2 : 0) && is_operator(at))) {
			break;
		} else if (*at == ' ') { /* that was the return type */
			length = scope = 0;
		} else {
			scope = starts_with(at, "::") ? length : scope;
			plain[length++] = *at;
		}
	}
	plain[scope] = '\0';
	return plain;
}
