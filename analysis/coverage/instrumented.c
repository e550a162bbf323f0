/* Tying an uncovered entry of the profile to the wrong function gets live code deleted, so doubt means ambiguous. */
#include "analysis/coverage/instrumented.h"

#include "analysis/binary/symbol_name.h"
#include "analysis/coverage/source_path.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

/* Functions and records of one name are compared in pairs. Beyond this many, they all count as ambiguous. */
#define MAX_PAIRS 4000000

/* Bits: what the profile's records say of a function. */
enum {
	SAID_COVERED = 1,
	SAID_UNCOVERED = 2,
	SAID_UNCLEAR = 4,
};

/* A name in the binary, or in the profile. */
struct entry {
	char *name;			      /* without the suffixes of clones */
	char *file;			      /* of a static in the profile */
	struct instrumented_function *record; /* NULL for the binary's */
	uint32_t position, leader;
	uint64_t key; /* the same for all variants of a constructor or destructor */
	bool is_copy;
};

struct matching {
	const struct survey *survey;
	VEC(struct entry) entries;
	uint8_t *kinds;	    /* by leader */
	bool *uncovered;    /* by position: the part has a record of its own that says so */
	struct map endings; /* by hash: each way to end the path of a source file, to that path, or to `several` */
};

enum fit {
	FIT_NO,
	FIT_MAYBE,
	FIT_YES,
};

static const char several[] = "";

static void add_entry(struct matching *matching, const char *name, struct entry entry)
{
	CLEANUP(symbol_name_clear) struct symbol_name parsed = symbol_name_parse(name);

	entry.name = xstrdup(parsed.source);
	entry.key = symbol_name_key(parsed.source);
	entry.is_copy = parsed.is_copy;
	vec_push(&matching->entries, entry);
}

static void add_endings(struct matching *matching, const char *path)
{
	for (const char *ending = path; ending && *ending; ending = strchr(ending, '/')) {
		ending += strspn(ending, "/");

		uint64_t key = hash_text(ending);
		const char *before = map_get(&matching->endings, key);
		map_put(&matching->endings, key, (void *)(before && !streq(before, path) ? several : path));
	}
}

static void add_survey(struct matching *matching)
{
	const struct survey *survey = matching->survey;

	vec_each(function, &survey->functions) {
		struct entry entry = { .position = (uint32_t)(function - survey->functions.items),
				       .leader = function->leader };

		if (function->name)
			add_entry(matching, survey_string(survey, function->name), entry);
		for (uint32_t i = 0; i < function->alias_count; i++)
			add_entry(matching, survey_string(survey, survey->aliases.items[function->first_alias + i]),
				  entry);
		if (function == survey->functions.items || function->file != function[-1].file)
			add_endings(matching, survey_string(survey, function->file));
	}
}

/* The profile has a path as the compiler was given it. What follows its last "./" or "../" ends the whole path. */
static char *telling_part(const char *path, size_t length)
{
	const char *start = path;

	for (const char *at = path; at + 1 < path + length; at++)
		if (at[0] == '.' && at[1] == '/')
			start = at + 2;
	start += strspn(start, "/");
	return xstrndup(start, length - (size_t)(start - path));
}

static void add_profile(struct matching *matching, struct instrumented_functions *functions)
{
	vec_each(record, functions) {
		const char *split = strrchr(record->name, ';');
		char *file = split ? telling_part(record->name, (size_t)(split - record->name)) : NULL;

		record->match = MATCH_NONE;
		add_entry(matching, split ? split + 1 : record->name, (struct entry){ .file = file, .record = record });
	}
}

/* By name, and the binary's first. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE((uintptr_t)a->record, (uintptr_t)b->record) ?: COMPARE(a->leader, b->leader);
}

/* The profile names the file that was compiled, and DWARF the one with the definition, which may be a header. */
static enum fit fit_static(const struct matching *matching, const struct surveyed_function *function, const char *file)
{
	const char *path = survey_string(matching->survey, function->file);
	const char *meant = map_get(&matching->endings, hash_text(file));

	if (meant && meant != several && streq(meant, path))
		return FIT_YES;
	if (streq(text_basename(path), text_basename(file)))
		return meant && meant != several ? FIT_NO : FIT_MAYBE;
	return source_is_c_file(path) ? FIT_NO : FIT_MAYBE;
}

/* The functions and the records that share a name. */
struct namesakes {
	const struct entry *functions, *records, *end;
	size_t leaders;
	bool has_global, has_static_record;
};

static enum fit fit(const struct matching *matching, const struct namesakes *group, const struct entry *function,
		    const struct entry *record)
{
	const struct surveyed_function *surveyed = &matching->survey->functions.items[function->leader];
	bool local = surveyed->flags & SURVEYED_LOCAL;

	if (record->file)
		return local ? fit_static(matching, surveyed, record->file) : FIT_NO;
	if (!local)
		return FIT_YES;
	if (group->has_global)
		return FIT_NO;
	/* The linker makes hidden functions local. */
	return group->leaders == 1 && !group->has_static_record ? FIT_YES : FIT_MAYBE;
}

/*
 * Each variant of a constructor or destructor has a flag of its own, and one that was warm and inlined everywhere has
 * left neither flag nor code. So the deleting variant alone proves nothing, nor do the others if one was inlined.
 */
static bool may_hide_variant(const struct matching *matching, const struct namesakes *group,
			     const struct entry *function)
{
	const struct surveyed_function *leader = &matching->survey->functions.items[function->leader];
	bool only_deleting = true;

	if (function->key == hash_text(function->name))
		return false;
	for (const struct entry *record = group->records; record < group->end; record++)
		only_deleting &= strstr(record->name, "D0Ev") != NULL;
	return only_deleting || (leader->host_count && !leader->alias_count);
}

/* A thunk that is uncovered does not show that the function behind it is. */
static void note_uncovered(struct matching *matching, const struct namesakes *group, const struct entry *record,
			   const struct entry *sure)
{
	if (record->is_copy)
		return;
	matching->kinds[sure->leader] |= may_hide_variant(matching, group, sure) ? SAID_UNCLEAR : SAID_UNCOVERED;
	for (const struct entry *part = group->functions; part < group->records; part++)
		matching->uncovered[part->position] |= part->leader == sure->leader && streq(part->name, record->name);
}

static void match_record(struct matching *matching, const struct namesakes *group, const struct entry *record)
{
	bool alone = group->leaders == 1 && group->end - group->records == 1, covered = record->record->covered;
	const struct entry *sure = NULL;
	size_t sure_count = 0;

	for (const struct entry *function = group->functions; function < group->records; function++) {
		enum fit how = fit(matching, group, function, record);

		if ((how == FIT_YES || (how == FIT_MAYBE && alone && covered)) &&
		    (!sure || sure->leader != function->leader)) {
			sure = function;
			sure_count++;
		}
	}
	if (sure_count == 1) {
		if (covered)
			matching->kinds[sure->leader] |= SAID_COVERED;
		else
			note_uncovered(matching, group, record, sure);
		record->record->match = MATCH_FOUND;
		return;
	}
	for (const struct entry *function = group->functions; function < group->records; function++) {
		if (fit(matching, group, function, record) != FIT_NO) {
			matching->kinds[function->leader] |= SAID_UNCLEAR;
			record->record->match = MATCH_AMBIGUOUS;
		}
	}
}

/* Returns the first entry of the next name. */
static const struct entry *match_name(struct matching *matching, const struct entry *first)
{
	struct namesakes group = { first, first, first };

	for (; group.end <= vec_last(&matching->entries) && group.end->key == first->key; group.end++) {
		group.has_static_record |= group.end->file != NULL;
		if (group.end->record)
			continue;
		group.leaders += group.end == first || group.end->leader != group.end[-1].leader;
		group.has_global |= !(matching->survey->functions.items[group.end->leader].flags & SURVEYED_LOCAL);
		group.records++;
	}

	bool crowded = (group.records - first) * (group.end - group.records) > MAX_PAIRS;
	for (const struct entry *entry = crowded ? first : group.records; entry < group.end; entry++) {
		if (!crowded)
			match_record(matching, &group, entry);
		else if (entry->record)
			entry->record->match = MATCH_AMBIGUOUS;
		else
			matching->kinds[entry->leader] |= SAID_UNCLEAR;
	}
	return group.end;
}

void instrumented_evidence_clear(struct instrumented_evidence *evidence)
{
	roster_clear(&evidence->roster);
	sites_clear(&evidence->sites);
	marks_clear(&evidence->covered);
}

static void list_sites(const struct matching *matching, struct instrumented_evidence *ret)
{
	const struct surveyed_function *functions = matching->survey->functions.items;
	CLEANUP(bytes_clear) struct bytes said = { 0 };

	for (size_t i = 0; i < matching->survey->functions.count; i++) {
		if (!matching->kinds[i])
			continue;
		if (!said.count || vec_last(&ret->sites)->vaddr < functions[i].vaddr) {
			vec_push(&ret->sites, { functions[i].vaddr, functions[i].vaddr, SITE_COUNTER });
			vec_push(&said, 0);
		}
		*vec_last(&said) |= matching->kinds[i];
	}
	ret->roster = roster_over(&ret->sites);
	for (size_t i = 0; i < said.count; i++) {
		bool covered = said.items[i] & SAID_COVERED;

		bitmap_set(said.items[i] & SAID_UNCLEAR && !covered ? &ret->roster.refused : &ret->roster.armed, i);
		if (covered)
			vec_push(&ret->covered, { ret->sites.items[i].vaddr, MARK_INSTRUMENTATION });
	}
}

void instrumented_match(const struct survey *survey, struct instrumented_functions *functions,
			struct instrumented_evidence *ret)
{
	struct matching matching = { survey, .kinds = xcalloc(survey->functions.count + 1, 1),
				     .uncovered = xcalloc(survey->functions.count + 1, sizeof(bool)) };

	add_survey(&matching);
	add_profile(&matching, functions);
	vec_sort(&matching.entries, compare_entries);
	for (size_t i = 0; i < matching.entries.count;)
		i = (size_t)(match_name(&matching, &matching.entries.items[i]) - matching.entries.items);

	for (size_t i = 0; i < survey->functions.count; i++)
		if (!matching.uncovered[i] && matching.kinds[survey->functions.items[i].leader])
			matching.kinds[survey->functions.items[i].leader] |= SAID_UNCLEAR;
	list_sites(&matching, ret);
	vec_each(entry, &matching.entries) {
		free(entry->name);
		free(entry->file);
	}
	vec_clear(&matching.entries);
	map_clear(&matching.endings);
	free(matching.kinds);
	free(matching.uncovered);
}
