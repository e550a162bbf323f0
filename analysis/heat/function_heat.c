#include "analysis/heat/function_heat.h"

#include <ctype.h>

#include "common/base/text/short_name.h"
#include "common/base/text/text.h"

#define NEARBY_FUNCTIONS 32
#define SUGGESTED_AMONG 1000

static int compare_heat(const void *left, const void *right)
{
	const struct function_heat *a = left, *b = right;

	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	if (!a->function || !b->function)
		return !a->function - !b->function;
	return COMPARE(a->function->vaddr, b->function->vaddr);
}

/* Keeps the heaviest of what it is offered. Sorting only when twice the limit has gathered keeps that cheap. */
struct ranking {
	struct function_heats best;
	size_t limit;
	double floor; /* nothing lighter can get in */
};

static void ranking_trim(struct ranking *ranking)
{
	vec_sort(&ranking->best, compare_heat);
	if (ranking->best.count > ranking->limit) {
		ranking->floor = ranking->best.items[ranking->limit].weight;
		ranking->best.count = ranking->limit;
	}
}

static void ranking_offer(struct ranking *ranking, struct function_heat heat)
{
	if (!heat.count || heat.weight < ranking->floor)
		return;
	vec_push(&ranking->best, heat);
	if (ranking->best.count / 2 > ranking->limit)
		ranking_trim(ranking);
}

static struct function_heat heat_plus(struct function_heat heat, const struct count *entry)
{
	return (struct function_heat){ heat.function, count_add(heat.count, entry->count),
				       heat.weight + entry->weight };
}

/* The function that holds `address`, which is at or beyond the end of `previous` and most often just after it. */
static const struct function *find_after(const struct layout *layout, const struct function *previous, uint64_t address)
{
	const size_t first = previous ? (size_t)(previous - layout->functions.items) + 1 : layout->functions.count;

	for (size_t i = first; i < MIN(first + NEARBY_FUNCTIONS, layout->functions.count); i++)
		if (address - layout->functions.items[i].vaddr < layout->functions.items[i].size)
			return &layout->functions.items[i];
	return layout_find_function(layout, address);
}

struct function_heats function_heat_hottest(const struct layout *layout, const struct counts *counts, size_t limit)
{
	struct ranking ranking = { .limit = limit };
	struct function_heat current = { 0 }, outside = { 0 };

	vec_each(entry, counts) {
		if (!current.function || entry->from - current.function->vaddr >= current.function->size) {
			ranking_offer(&ranking, current);
			current =
				(struct function_heat){ .function = find_after(layout, current.function, entry->from) };
		}

		if (current.function)
			current = heat_plus(current, entry);
		else
			outside = heat_plus(outside, entry);
	}
	ranking_offer(&ranking, current);
	ranking_offer(&ranking, outside);
	ranking_trim(&ranking);
	return ranking.best;
}

/* Whether a name may end before `rest`: the parameters or, if `whole`, the label's end or a clone's tag. */
static bool ends_name(const char *rest, bool whole)
{
	return *rest == '(' ? !strstr(rest, ")::") : whole && (!*rest || starts_with(rest, " [clone "));
}

/* Demangled templates start with their return type, which people leave out as they do the parameters. */
static bool label_matches(const char *label, const char *name)
{
	size_t length = strlen(name);
	int depth = 0;

	for (const char *at = label; *at; at++) {
		if ((at == label || (at[-1] == ' ' && !depth)) && strncmp(at, name, length) == 0 &&
		    ends_name(at + length, at == label || strchr(name, '(')))
			return true;
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
	}
	return false;
}

/* The last identifier before any template arguments or parameters, which a mangled name nearly always spells out. */
static char *last_identifier(const char *name)
{
	size_t end = strcspn(name, "<("), start = end;

	while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
		start--;
	return xstrndup(name + start, end - start);
}

static bool is_shortened_to(const char *label, const char *name)
{
	CLEANUP(strings_clear) struct strings forms = name_forms(label);

	vec_each(form, &forms)
		if (name_form_fits(*form, name))
			return true;
	return false;
}

bool function_label_fits(const char *label, const char *name, bool shortened)
{
	return shortened ? strpbrk(name, ".:<") && is_shortened_to(label, name) : *name && label_matches(label, name);
}

static struct function_list search_containing(const struct layout *layout, const char *name, const char *part,
					      bool (*matches)(const char *label, const char *name))
{
	struct function_list found = { 0 };

	vec_each(function, &layout->functions) {
		const char *linked = layout_string(layout, function->name);

		if (!strstr(linked, part))
			continue;

		CLEANUP(freep) char *label = layout_function_label(layout, function);

		if (streq(linked, name) || matches(label, name))
			vec_push(&found, function);
	}
	return found;
}

struct function_list function_search(const struct layout *layout, const char *name)
{
	CLEANUP(freep) char *raw = text_unescape(name);
	CLEANUP(freep) char *identifier = last_identifier(raw);
	struct function_list found = search_containing(layout, raw, identifier, label_matches);
	/* Operators, the standard library's abbreviations and labels of nameless functions are not spelled out. */
	bool abbreviated = strstr(raw, "operator") || strstr(raw, "std::") || starts_with(raw, "fn_");

	if (!found.count && abbreviated)
		found = search_containing(layout, raw, "", label_matches);
	if (!found.count && strpbrk(raw, ".:<"))
		found = search_containing(layout, raw, abbreviated ? "" : identifier, is_shortened_to);
	/* A name that has lost its start may begin inside an abbreviation, such as that of std::allocator. */
	if (!found.count && !abbreviated && starts_with(raw, NAME_GAP))
		found = search_containing(layout, raw, "", is_shortened_to);
	return found;
}

char *function_suggest(const struct layout *layout, const struct counts *counts, const char *typed)
{
	CLEANUP(function_heats_clear)
	struct function_heats hottest = function_heat_hottest(layout, counts, SUGGESTED_AMONG);
	CLEANUP(strings_clear) struct strings names = { 0 };
	struct suggestion suggestion = { .typed = typed };

	vec_each(heat, &hottest) {
		if (!heat->function)
			continue;

		char *name = layout_function_label(layout, heat->function);
		char *parameters = strstr(name, "(anonymous") ? NULL : strchr(name, '(');

		if (parameters)
			*parameters = '\0';
		vec_push(&names, name);
		suggestion_offer(&suggestion, name);
	}
	vec_each(name, &names)
		if (!suggestion.best && strstr(*name, typed))
			suggestion.best = *name;
	return suggestion.best ? xasprintf("did you mean '%.300s'? ", suggestion.best) : NULL;
}
