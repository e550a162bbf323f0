#include "analysis/coverage/deadcode/sources.h"

#include <ctype.h>

#include "analysis/binary/demangle.h"
#include "analysis/coverage/source_path.h"

struct place {
	const char *file;
	uint32_t line;
	size_t verdict;
	bool dead;
};

DEFINE_VEC(places, struct place)

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	int order = strcmp(a->file, b->file);

	return order ? order : COMPARE(a->line, b->line);
}

static struct places sorted_places(const struct coverage *coverage, int64_t min_watched_ns)
{
	struct places places = { 0 };

	vec_each(verdict, &coverage->verdicts)
		if (verdict->function->file &&
		    (verdict_has_source(verdict) || !verdict_is_idle(verdict, min_watched_ns)))
			vec_push(&places, (struct place){ survey_string(coverage->survey, verdict->function->file),
							  verdict->function->line, verdict - coverage->verdicts.items,
							  verdict_is_dead(verdict, min_watched_ns) });
	vec_sort(&places, compare_places);
	return places;
}

bool *deadcode_shared_sources(const struct coverage *coverage, int64_t min_watched_ns)
{
	CLEANUP(places_clear) struct places places = sorted_places(coverage, min_watched_ns);
	bool *shared = xcalloc(coverage->verdicts.count + 1, sizeof(*shared));

	for (size_t start = 0, end = 0; start < places.count; start = end) {
		bool dead = true;

		for (; end < places.count && !compare_places(&places.items[start], &places.items[end]); end++)
			dead &= places.items[end].dead;
		for (size_t i = start; i < end; i++)
			shared[places.items[i].verdict] = !dead && places.items[i].line;
	}
	vec_each(verdict, &coverage->verdicts)
		shared[verdict - coverage->verdicts.items] |= !!(verdict->function->flags & SURVEYED_SHARED_SOURCE);
	return shared;
}

/* As with link-time optimization, or one .c file included in another. */
static bool is_inlined_across_files(const struct survey *survey, const struct surveyed_function *function)
{
	const char *file = survey_string(survey, function->file);

	for (uint32_t i = 0; i < function->host_count && source_is_c_unit(file); i++) {
		const struct surveyed_function *host =
			&survey->functions.items[survey->hosts.items[function->first_host + i]];
		const char *other = survey_string(survey, host->file);

		if (source_is_c_unit(other) && !streq(other, file))
			return true;
	}
	return false;
}

/* An alias has no file of its own, and the linker may have folded it from any. Constructors only seem to have one. */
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

json_t *deadcode_silent_files(const struct coverage *coverage, const struct source_use *uses, int64_t min_watched_ns)
{
	if (!coverage->survey->has_dwarf || files_are_mixed(coverage))
		return json_null();

	CLEANUP(places_clear) struct places places = sorted_places(coverage, min_watched_ns);
	json_t *files = json_array();

	for (size_t start = 0, end = 0; start < places.count; start = end) {
		const char *file = places.items[start].file;
		bool dead = true;

		for (; end < places.count && streq(places.items[end].file, file); end++)
			dead &= places.items[end].dead && !uses[places.items[end].verdict].file_in_use;
		if (dead && source_is_c_unit(file))
			json_array_append_new(files, json_text(file));
	}
	return files;
}

static bool is_operator(const char *text)
{
	size_t length = strlen("operator");

	return starts_with(text, "operator") && !isalnum((unsigned char)text[length]) && text[length] != '_';
}

json_t *deadcode_namespace(const char *name)
{
	static const char anonymous[] = "(anonymous namespace)";
	CLEANUP(freep) char *plain = xcalloc(strlen(name) + 1, 1);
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
	return json_text(plain);
}
