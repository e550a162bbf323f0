/*
 * Matches what DWARF says was inlined to the functions' own copies, which may lie in other CUs. A wrong match only
 * hides a dead function, while a missed one calls a live function dead, so doubt counts as a match.
 */
#include <ctype.h>

#include "analysis/binary/demangle.h"
#include "analysis/binary/survey/dwarf.h"
#include "analysis/binary/symbol_name.h"
#include "common/base/compare.h"
#include "common/base/text/text.h"

/* An origin that fits more functions than this only flags them, which bounds the lists of hosts. */
#define MATCHES_MAX 64

/* A function under the hash of its unqualified name and its place. */
struct definition {
	uint64_t hash;
	uint32_t function;
};

DEFINE_VEC(definitions, struct definition)

const struct known_name *surveying_first_name(const struct surveying *s, uint64_t key)
{
	const size_t at = key ? vec_upper_bound(&s->names, key, key - 1) : s->names.count;

	return at < s->names.count ? &s->names.items[at] : NULL;
}

static uint64_t hash_definition(const struct origin *origin)
{
	return hash_word(origin->place + (origin->name ? hash_text(origin->name) : 0)) | 1;
}

DEFINE_COMPARE(compare_definitions, struct definition, hash)

static void list_definitions(const struct map *origins, struct definitions *ret)
{
	map_each(slot, origins) {
		const struct origin *origin = slot->value;

		if (origin->place)
			vec_each(position, &origin->entries)
				vec_push(ret, { hash_definition(origin), *position });
	}
	vec_sort(ret, compare_definitions);
}

/* A function with external linkage may have an inline definition in one place and its own copy in another. */
static bool may_be_same(const struct origin *origin, const struct known_name *name)
{
	return !origin->place || !name->place || origin->place == name->place || (origin->is_external && !name->cu);
}

static void find_matches(const struct surveying *s, const struct definitions *definitions, const struct origin *origin,
			 struct positions *ret)
{
	vec_each(position, &origin->entries)
		vec_push(ret, *position);
	each_name_with_key(name, s, origin->key)
		if (may_be_same(origin, name))
			vec_push(ret, name->function);
	/* GCC gives no linkage name to a C++ function with internal linkage. */
	if (origin->has_linkage_name || !origin->place)
		return;

	const uint64_t hash = hash_definition(origin);

	for (size_t i = vec_upper_bound(definitions, hash, hash - 1);
	     i < definitions->count && definitions->items[i].hash == hash; i++)
		vec_push(ret, definitions->items[i].function);
}

static void apply_match(struct surveying *s, const struct origin *origin, uint32_t position, bool is_vague)
{
	struct surveyed_function *function = &s->survey.functions.items[position];
	struct function_notes *notes = &s->notes[position];

	if (!is_vague)
		vec_each(host, &origin->hosts)
			vec_push(&s->hosts, { position, *host });
	if (origin->is_elsewhere || (is_vague && origin->hosts.count))
		function->flags |= SURVEYED_MAY_BE_INLINED;
	vec_each(host, &origin->hosts) {
		const bool is_itself = streq(survey_string(&s->survey, s->survey.functions.items[*host].source_name),
					     survey_string(&s->survey, function->source_name));

		notes->is_inlined_in_itself |= is_itself;
		notes->is_inlined_in_another |= !is_itself;
		if (is_vague)
			break;
	}
	notes->has_bare_definition |= origin->lacks_code && !origin->entries.count && !origin->hosts.count &&
				      notes->has_subprogram && !notes->is_from_gcc_lto;
	notes->is_marked |= origin->marked_inlined;

	const bool has_bare_mark = origin->marked_inlined && !origin->hosts.count;
	/* What GCC leaves of a merged function has a DIE without addresses. */
	const bool was_merged = origin->lacks_code && notes->is_from_gcc && !notes->has_subprogram && !notes->is_copy;

	/* These two can also settle a doubt, which a DIE that may be another binary's must not do. */
	if (!origin->is_stray) {
		notes->has_bare_mark |= has_bare_mark;
		notes->was_merged |= was_merged;
	} else if (was_merged || (has_bare_mark && !notes->is_copy)) {
		function->flags |= SURVEYED_MAY_BE_INLINED;
	}
}

/* Moves `end` back over the bracketed text that ends there, if any. */
static size_t before_brackets(const char *text, size_t end, char open, char close)
{
	size_t at = end, depth = 0;

	if (!end || text[end - 1] != close)
		return end;
	do {
		at--;
		depth += text[at] == close;
		depth -= text[at] == open;
	} while (at && depth);
	return depth ? end : at;
}

/* A hash of the last word of a name, without template arguments: "get" in "a::b<c>::get<d>". Operators share one. */
static uint64_t hash_bare_name(const char *text, size_t end)
{
	end = before_brackets(text, before_brackets(text, end, '<', '>'), '[', ']');

	const char *word = NULL;
	size_t start = end;

	for (const char *at = text; (at = strstr(at, "operator")) && at < text + end; at++)
		word = at;
	if (word && (word[8] == ' ' || !memchr(word, ':', (size_t)(text + end - word))))
		return 1;
	while (start && (isalnum((unsigned char)text[start - 1]) || text[start - 1] == '_' || text[start - 1] == '~'))
		start--;
	return hash_bytes(text + start, end - start);
}

/* hash_bare_name() for a name as it is linked. 0 for a mangled one that is no function's. */
static uint64_t hash_bare_linked(const char *linked)
{
	if (!starts_with(linked, "_Z"))
		return hash_bare_name(linked, strlen(linked));

	CLEANUP(freep) char *plain = demangle(linked);
	const char *close = strrchr(plain, ')');

	return close ? hash_bare_name(plain, before_brackets(plain, (size_t)(close + 1 - plain), '(', ')')) : 0;
}

/* The file's directory is left out, as it differs between builds. `file` is NULL for a name that needs none. */
static uint32_t inlining_key(uint64_t name_key, const char *file)
{
	return (uint32_t)hash_word(name_key + hash_text(file ? text_basename(file) : ""));
}

struct inlining_keys survey_inlining_keys(const struct survey *survey, const struct surveyed_function *function)
{
	const char *name = survey_string(survey, function->source_name), *file = survey_string(survey, function->file);
	const uint64_t linked = symbol_name_key(name), bare = hash_bare_linked(name);

	return (struct inlining_keys){ { inlining_key(linked, NULL), inlining_key(linked, file),
					 inlining_key(bare, NULL), inlining_key(bare, file) } };
}

static int compare_keys(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

bool survey_has_only_inlined(const struct survey *survey, const struct inlining_keys *keys)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys->keys) && survey->only_inlined.count; i++)
		if (bsearch(&keys->keys[i], survey->only_inlined.items, survey->only_inlined.count, sizeof(uint32_t),
			    compare_keys))
			return true;
	return false;
}

void survey_add_only_inlined(struct survey *survey, const char *linked)
{
	vec_push(&survey->only_inlined, inlining_key(symbol_name_key(linked), NULL));
}

void survey_sort_only_inlined(struct survey *survey)
{
	sorted_make_set(&survey->only_inlined, compare_keys);
}

static void note_only_inlined(struct survey *survey, const struct origin *origin)
{
	if (origin->has_linkage_name || origin->name)
		vec_push(&survey->only_inlined,
			 inlining_key(origin->has_linkage_name ? origin->key
							       : hash_bare_name(origin->name, strlen(origin->name)),
				      origin->is_external ? NULL : origin->file));
}

/* With line tables only, Clang says no more of an inlined C++ function than its unqualified name. */
static void match_bare_names(struct surveying *s, const struct map *origins)
{
	CLEANUP(map_clear) struct map inlined = { 0 };

	map_each(slot, origins) {
		const struct origin *origin = slot->value;

		if (origin->hosts.count && origin->name && !origin->has_linkage_name && !origin->place &&
		    !origin->is_artificial)
			map_put(&inlined, hash_bare_name(origin->name, strlen(origin->name)), slot->value);
	}
	if (!inlined.count)
		return;
	vec_each(name, &s->names) {
		const char *linked = survey_string(&s->survey, name->name);

		if (starts_with(linked, "_Z") && map_get(&inlined, hash_bare_linked(linked)))
			s->survey.functions.items[name->function].flags |= SURVEYED_MAY_BE_INLINED;
	}
}

/* DWARF keeps a weak definition that the linker passed over for a strong one. */
static void note_rivals(struct surveying *s, const struct origin *origin)
{
	if (!origin->is_external || !origin->place)
		return;
	each_name_with_key(name, s, origin->key)
		if (!name->cu && name->place && name->place != origin->place)
			s->notes[name->function].has_rival = true;
}

/* An instance of a template that exists only inlined gets no verdict, though it shares its source with others. */
static void flag_shared_sources(struct surveying *s, const struct map *origins)
{
	CLEANUP(map_clear) struct map places = { 0 };

	map_each(slot, origins) {
		const struct origin *origin = slot->value;

		if (origin->place && origin->hosts.count && !origin->entries.count && origin->has_linkage_name)
			map_put(&places, origin->place, slot->value);
	}
	vec_each(name, &s->names)
		if (map_get(&places, name->place))
			s->survey.functions.items[name->function].flags |= SURVEYED_SHARED_SOURCE;
}

void surveying_match_origins(struct surveying *s, const struct map *origins)
{
	CLEANUP(definitions_clear) struct definitions definitions = { 0 };
	CLEANUP(positions_clear) struct positions matches = { 0 };

	list_definitions(origins, &definitions);
	map_each(slot, origins) {
		const struct origin *origin = slot->value;

		note_rivals(s, origin);
		if (!origin->hosts.count && !origin->marked_inlined && !origin->lacks_code && !origin->is_elsewhere)
			continue;
		matches.count = 0;
		find_matches(s, &definitions, origin, &matches);
		vec_each(position, &matches)
			apply_match(s, origin, *position, matches.count > MATCHES_MAX);
		if (!matches.count && (origin->hosts.count || origin->marked_inlined))
			note_only_inlined(&s->survey, origin);
	}
	survey_sort_only_inlined(&s->survey);
	match_bare_names(s, origins);
	flag_shared_sources(s, origins);
}
