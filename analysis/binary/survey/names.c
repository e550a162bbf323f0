/* The names of each function, and which functions come from one source function. */
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"
#include "analysis/binary/symbol_name.h"

/* Among functions of one name, each is compared with this many on either side, nearest in the link first. */
#define NAMESAKES_MAX 512

struct symbol_at {
	uint32_t function;
	struct elf_symbol symbol;
	size_t length; /* of its name without a version */
};

struct symbol_walk {
	struct surveying *s;
	VEC(struct symbol_at) symbols;
};

static void collect_symbol(const struct elf_symbol *symbol, void *context)
{
	struct symbol_walk *walk = context;
	struct survey *survey = &walk->s->survey;
	const uint32_t position = symbol->kind == SYMBOL_OTHER ? SURVEY_NONE : survey_find_start(survey, symbol->vaddr);

	if (position == SURVEY_NONE)
		return;
	survey->has_symbols |= symbol->source > NAMES_DYNSYM;
	if (symbol->source == NAMES_DYNSYM && symbol->binding != STB_LOCAL)
		survey->functions.items[position].flags |= SURVEYED_EXPORTED;
	if (symbol->is_resolver)
		survey->functions.items[position].flags |= SURVEYED_RESOLVER;
	vec_push(&walk->symbols, { position, *symbol, 1 + strcspn(symbol->name + 1, "@") });
}

static int compare_spelling(const struct symbol_at *a, const struct symbol_at *b)
{
	const int order = COMPARE(a->function, b->function) ?: COMPARE(a->length, b->length);

	return order ?: memcmp(a->symbol.name, b->symbol.name, a->length);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol_at *a = left, *b = right;

	return compare_spelling(a, b) ?: COMPARE(a->symbol.cu, b->symbol.cu);
}

static void add_name(struct surveying *s, struct known_name known)
{
	struct surveyed_function *function = &s->survey.functions.items[known.function];
	const char *linked = survey_string(&s->survey, known.name);
	/* In Go, main.clone is a function of the package main, and no copy of a function. */
	CLEANUP(symbol_name_clear)
	struct symbol_name name =
		s->notes[known.function].go ? (struct symbol_name){ xstrdup(linked) } : symbol_name_parse(linked);

	known.key = symbol_name_key(name.source);
	known.mark = name.mark;
	known.is_derived = name.is_copy || name.is_cold;
	known.is_local |= name.is_renamed;
	vec_push(&s->names, known);
	s->notes[known.function].is_weak |= known.is_weak;
	if (known.name != function->name)
		return;

	s->notes[known.function].is_copy = name.is_copy;
	s->notes[known.function].is_cold = name.is_cold;
	function->flags |= known.is_local ? SURVEYED_LOCAL : 0;
	function->flags |= (name.is_copy || name.is_renamed) && !name.is_cold ? SURVEYED_CLONE : 0;
	if (!streq(name.source, survey_string(&s->survey, function->source_name)))
		function->source_name = string_table_add(&s->survey.strings, name.source, strlen(name.source));
}

/* The offset of the symbol's name, which becomes an alias unless it is the function's own. */
static uint32_t keep_name(struct survey *survey, const struct symbol_at *at)
{
	struct surveyed_function *function = &survey->functions.items[at->function];
	const char *own = survey_string(survey, function->name);

	if (strncmp(own, at->symbol.name, at->length) == 0 && !own[at->length])
		return function->name;
	if (!function->alias_count++)
		function->first_alias = (uint32_t)survey->aliases.count;
	vec_push(&survey->aliases, string_table_add(&survey->strings, at->symbol.name, at->length));
	return *vec_last(&survey->aliases);
}

static void read_symbols(struct surveying *s)
{
	struct symbol_walk walk = { .s = s };
	uint32_t name = 0;

	elf_file_walk_symbols(s->file, collect_symbol, &walk);
	vec_sort(&walk.symbols, compare_symbols);
	vec_each(at, &walk.symbols) {
		if (at == walk.symbols.items || compare_spelling(at - 1, at) != 0)
			name = keep_name(&s->survey, at);
		else if (at[-1].symbol.cu == at->symbol.cu)
			continue;
		add_name(s, (struct known_name){ .function = at->function,
						 .name = name,
						 .cu = at->symbol.cu,
						 .is_local = at->symbol.binding == STB_LOCAL,
						 .is_weak = at->symbol.binding == STB_WEAK });
	}
	vec_clear(&walk.symbols);
}

static int compare_names(const void *left, const void *right)
{
	const struct known_name *a = left, *b = right;
	const int order = COMPARE(a->key, b->key) ?: COMPARE(a->cu, b->cu);

	return order ?: COMPARE(a->function, b->function) ?: COMPARE(a->name, b->name);
}

void surveying_read_names(struct surveying *s)
{
	if (s->file) {
		read_symbols(s);
	} else {
		for (uint32_t i = 0; i < s->survey.functions.count; i++) {
			const uint32_t name = s->survey.functions.items[i].name;

			if (name)
				add_name(s, (struct known_name){ .function = i, .name = name });
		}
		s->survey.has_symbols = s->names.count;
	}
	vec_sort(&s->names, compare_names);
}

static uint32_t family_root(struct surveying *s, uint32_t position)
{
	while (s->notes[position].parent != position)
		position = s->notes[position].parent = s->notes[s->notes[position].parent].parent;
	return position;
}

/* Originals lead before copies, and copies before cold parts. */
static uint64_t rank(const struct surveying *s, uint32_t position)
{
	return (uint64_t)(2 * s->notes[position].is_cold + s->notes[position].is_copy) << 32 | position;
}

static bool is_own_name(const struct surveying *s, const struct known_name *name)
{
	return s->survey.functions.items[name->function].name == name->name;
}

/*
 * Records that two names mean one source function. Code that is only folded with a part of it stays a function of its
 * own, in which the other may run.
 */
static void relate(struct surveying *s, const struct known_name *name, const struct known_name *original)
{
	if (!is_own_name(s, name) || (!is_own_name(s, original) && (original->is_derived || !name->is_derived))) {
		vec_push(&s->hosts, { original->function, name->function });
		vec_push(&s->hosts, { name->function, original->function });
		return;
	}

	const uint32_t a = family_root(s, name->function), b = family_root(s, original->function);

	if (rank(s, a) < rank(s, b))
		s->notes[b].parent = a;
	else
		s->notes[a].parent = b;
}

/* Whether two originals are copies of a static function in a header, or variants of a constructor. */
static bool same_definition(const struct surveying *s, const struct known_name *a, const struct known_name *b)
{
	if (a->place && a->place == b->place)
		return true;
	if (a->cu != b->cu || a->mark != b->mark)
		return false;
	return (s->file && !a->is_local && !b->is_local) ||
	       !streq(survey_string(&s->survey, a->name), survey_string(&s->survey, b->name));
}

/* How sure it is that a copy or cold part comes from the same source as `other`. 0 if it does not. */
static int relation(const struct known_name *derived, const struct known_name *other)
{
	const bool both_placed = derived->place && other->place;
	int score;

	if (both_placed && derived->place == other->place)
		score = 4;
	else if (derived->cu && derived->cu == other->cu)
		score = 3;
	else if ((both_placed && other->is_local) || (derived->cu && other->cu))
		return 0;
	else
		score = other->cu ? 1 : 2;
	return 4 * score + 2 * !other->is_derived + (derived->mark == other->mark);
}

/* A copy or cold part joins its likeliest original. If several are as likely, it may hold the body of any. */
static void place_derived(struct surveying *s, const struct known_name *derived, const struct known_name *first,
			  const struct known_name *end)
{
	bool joined = false;
	int best = 0;

	for (const struct known_name *other = first; other < end; other++)
		if (other != derived && !other->is_derived)
			best = MAX(best, relation(derived, other));
	for (const struct known_name *other = first; other < end; other++) {
		const int score = other == derived ? 0 : relation(derived, other);

		if (!score || (best && score != best))
			continue;
		if (best && joined)
			vec_push(&s->hosts, { other->function, derived->function });
		else
			relate(s, derived, other);
		joined = true;
	}
}

static void relate_namesakes(struct surveying *s, const struct known_name *group, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct known_name *name = &group[i], *first = name - MIN(i, NAMESAKES_MAX);

		if (name->is_derived) {
			place_derived(s, name, first, group + MIN(count, i + 1 + NAMESAKES_MAX));
			continue;
		}
		for (const struct known_name *other = first; other < name; other++)
			if (!other->is_derived && other->function != name->function && same_definition(s, name, other))
				relate(s, name, other);
	}
}

void surveying_find_leaders(struct surveying *s)
{
	for (size_t first = 0, end = 0; first < s->names.count; first = end) {
		while (end < s->names.count && s->names.items[end].key == s->names.items[first].key)
			end++;
		relate_namesakes(s, &s->names.items[first], end - first);
	}
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		s->survey.functions.items[i].leader = family_root(s, i);
}
