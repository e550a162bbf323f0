#include "analysis/function_match.h"

#include "analysis/binary/symbol_name.h"
#include "common/map.h"
#include "common/text.h"

static int compare_names(const void *left, const void *right)
{
	const struct matched_name *a = left, *b = right;

	return COMPARE(a->key, b->key) ?: COMPARE(a->leader, b->leader) ?: COMPARE(b->file_key, a->file_key);
}

/* What the C runtime brings, whose names are mostly reserved ones. */
static bool is_common(const char *name)
{
	return (name[0] == '_' && name[1] != 'Z' && name[1] != 'R') || streq(name, "main") ||
	       streq(name, "frame_dummy") || streq(name, "call_weak_fn") || strstr(name, "register_tm_clones");
}

static void add_names(struct matched_names *names, const struct survey *survey, const struct surveyed_function *part)
{
	const struct surveyed_function *leader = &survey->functions.items[part->leader];
	const char *file = survey_string(survey, leader->file), *base = text_basename(file);

	if (part->source_name)
		vec_push(names,
			 { symbol_name_key(survey_string(survey, part->source_name)),
			   *file ? hash_bytes(base, strlen(base)) | 1 : 0, file, part->leader,
			   leader->flags & SURVEYED_LOCAL, is_common(survey_string(survey, part->source_name)) });
	/* The linker may have folded an alias from any file. */
	for (uint32_t i = 0; i < part->alias_count; i++) {
		CLEANUP(symbol_name_clear)
		struct symbol_name alias =
			symbol_name_parse(survey_string(survey, survey->aliases.items[part->first_alias + i]));

		vec_push(names, { symbol_name_key(alias.source), 0, "", part->leader, true, is_common(alias.source) });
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

/* The bearers of one name. */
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

			if (!our->is_local && !their->is_local)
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
