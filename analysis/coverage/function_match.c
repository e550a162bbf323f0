#include "analysis/coverage/function_match.h"

#include <ctype.h>

#include "analysis/binary/demangle.h"
#include "analysis/binary/symbol_name.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

static int compare_names(const void *left, const void *right)
{
	const struct matched_name *a = left, *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE(a->leader, b->leader) ?: COMPARE(b->file_key, a->file_key);
}

/* What the C runtime brings, whose names are mostly reserved ones. */
static bool is_common(const char *name)
{
	return (name[0] == '_' && !symbol_name_is_mangled(name)) || streq(name, "main") || streq(name, "frame_dummy") ||
	       streq(name, "call_weak_fn") || strstr(name, "register_tm_clones");
}

/* Past what a compiler has numbered, or `at`: {lambda(int)#2} and {unnamed type#1}, Clang's $_0, Go's .func3. */
static const char *skip_numbered(const char *at)
{
	if (starts_with(at, "{lambda") || starts_with(at, "{unnamed") || starts_with(at, "{closure")) {
		int depth = 0;

		do
			depth += (*at == '{') - (*at == '}');
		while (*++at && depth);
		return at;
	}

	size_t prefix = starts_with(at, "$_") ? 2 : starts_with(at, ".func") ? 5 : 0;
	return prefix && isdigit((unsigned char)at[prefix]) ? at + prefix + strspn(at + prefix, "0123456789.") : at;
}

/* Adding a lambda renumbers those after it, so all the lambdas of a function get the same key. */
static struct matched_name name_of(const char *source, uint32_t leader)
{
	struct matched_name name = { symbol_name_key(source), .file = "", .leader = leader, .is_local = true,
				     .is_common = is_common(source) };

	if (!strstr(source, "Ul") && !strstr(source, "Ut") && !strstr(source, "$_") && !strstr(source, ".func") &&
	    !starts_with(source, "_R"))
		return name;

	CLEANUP(freep) char *plain = demangle(source);
	size_t length = 0;

	for (const char *at = plain, *past; *at; at = past) {
		past = skip_numbered(at);
		name.numbered_key = past == at ? name.numbered_key : name.key;
		plain[length++] = (char)(past == at ? *past++ : '#');
	}
	name.key = name.numbered_key ? hash_bytes(plain, length) : name.key;
	return name;
}

static void add_names(struct matched_names *names, const struct survey *survey, const struct surveyed_function *part)
{
	const struct surveyed_function *leader = &survey->functions.items[part->leader];
	const char *file = survey_string(survey, leader->file), *base = text_basename(file);

	if (part->source_name) {
		vec_push(names, name_of(survey_string(survey, part->source_name), part->leader));
		vec_last(names)->file = file;
		vec_last(names)->file_key = *file ? hash_text(base) | 1 : 0;
		vec_last(names)->is_local = leader->flags & SURVEYED_LOCAL;
	}
	/* The linker may have folded an alias from any file. */
	for (uint32_t i = 0; i < part->alias_count; i++) {
		CLEANUP(symbol_name_clear)
		struct symbol_name alias =
			symbol_name_parse(survey_string(survey, survey->aliases.items[part->first_alias + i]));

		vec_push(names, name_of(alias.source, part->leader));
	}
}

struct matched_names matched_names_of(const struct survey *survey)
{
	struct matched_names names = { 0 };
	size_t kept = 0;

	vec_each(part, &survey->functions)
		add_names(&names, survey, part);
	vec_sort(&names, compare_names);
	vec_each(name, &names)
		if (!kept || names.items[kept - 1].key != name->key || names.items[kept - 1].leader != name->leader)
			names.items[kept++] = *name;
	names.count = kept;
	return names;
}

/* How many parts at their ends two paths share: builds are made in different directories. */
static unsigned likeness(const struct matched_name *a, const struct matched_name *b)
{
	if (!a->file_key || a->file_key != b->file_key)
		return 0;

	size_t i = strlen(a->file), j = strlen(b->file);
	unsigned parts = 0;

	for (; i && j && a->file[i - 1] == b->file[j - 1]; i--, j--)
		parts += a->file[i - 1] == '/';
	return parts + ((!i || a->file[i - 1] == '/') && (!j || b->file[j - 1] == '/'));
}

/* The functions that have one name. */
struct bearers {
	const struct matched_name *items;
	size_t count;
};

static unsigned best_likeness(const struct matched_name *name, struct bearers others, size_t *ret_count)
{
	unsigned best = 0;

	*ret_count = 0;
	vec_each(other, &others) {
		unsigned parts = likeness(name, other);

		*ret_count = parts > best ? 1 : *ret_count + (parts == best);
		best = MAX(best, parts);
	}
	return best;
}

static void match_bearers(struct bearers ours, struct bearers theirs,
			  void (*visit)(void *context, struct function_match match), void *context)
{
	bool alone = ours.count == 1 && theirs.count == 1;

	vec_each(our, &ours) {
		size_t rivals, own_rivals;
		unsigned best = best_likeness(our, theirs, &rivals);

		vec_each(their, &theirs) {
			struct function_match match = { our->leader, their->leader, alone };

			if (our->numbered_key)
				match.certain = ours.count == theirs.count && our->numbered_key == their->numbered_key;
			else if (!our->is_local && !their->is_local)
				match.certain = true;
			else if (best && likeness(our, their) == best)
				match.certain =
					best_likeness(their, ours, &own_rivals) == best && own_rivals + rivals == 2;
			else if (our->file_key && their->file_key)
				continue;
			visit(context, match);
		}
	}
}

/* Moves both positions to the next name that is on both lists, and gives its bearers. */
static bool next_shared(const struct matched_names *const lists[2], size_t at[2], struct bearers ret[2])
{
	while (at[0] < lists[0]->count && at[1] < lists[1]->count) {
		uint64_t key = lists[0]->items[at[0]].key;

		if (key != lists[1]->items[at[1]].key) {
			at[key > lists[1]->items[at[1]].key]++;
			continue;
		}
		for (int side = 0; side < 2; side++) {
			ret[side] = (struct bearers){ &lists[side]->items[at[side]] };
			for (; at[side] < lists[side]->count && lists[side]->items[at[side]].key == key; at[side]++)
				ret[side].count++;
		}
		return true;
	}
	return false;
}

void function_match_all(const struct matched_names *ours, const struct matched_names *theirs,
			void (*visit)(void *context, struct function_match match), void *context)
{
	const struct matched_names *const lists[2] = { ours, theirs };
	struct bearers bearers[2];

	for (size_t at[2] = { 0 }; next_shared(lists, at, bearers);)
		match_bearers(bearers[0], bearers[1], visit, context);
}

bool function_match_mostly(const struct matched_names *ours, const struct matched_names *theirs)
{
	const struct matched_names *const lists[2] = { ours, theirs };
	struct bearers bearers[2];
	size_t shared = 0, own[2] = { 0 };

	for (int side = 0; side < 2; side++)
		vec_each(name, lists[side])
			own[side] += !name->is_common;
	for (size_t at[2] = { 0 }; next_shared(lists, at, bearers);)
		shared += bearers[0].items->is_common ? 0 : MIN(bearers[0].count, bearers[1].count);
	return 2 * shared > MIN(own[0], own[1]);
}
