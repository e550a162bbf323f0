/* Which functions may have run in their callers, or been evaluated away, with no inlined copy to show for it. */
#include "analysis/binary/survey/internal.h"

#define SMALL_DESTRUCTOR_BYTES 128

/* What GCC's merging of identical functions shows for the look-alikes in one CU. */
struct twins {
	bool has_original, has_merged;
	bool is_used; /* an original is called or inlined, perhaps in place of a merged one */
};

static struct twins *twins_of(const struct surveying *s, struct map *all, uint32_t position)
{
	const uint64_t key = (uint64_t)s->notes[position].cu << 32 | s->notes[position].outline;
	struct twins *twins = map_get(all, key);

	if (!twins) {
		twins = xcalloc(1, sizeof(*twins));
		map_put(all, key, twins);
	}
	return twins;
}

static void find_twins(const struct surveying *s, struct map *all)
{
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		const struct function_notes *notes = &s->notes[i];

		if (!notes->is_from_gcc || notes->is_cold)
			continue;

		struct twins *twins = twins_of(s, all, i);

		twins->has_merged |= notes->was_merged;
		twins->has_original |= !notes->was_merged;
		twins->is_used |=
			!notes->was_merged && (notes->called_in_cu || (notes->is_marked && !notes->has_bare_mark));
	}
}

/*
 * GCC sets DW_AT_inline on all that it inlines, but also on what it clones. Where a clone or an inlined copy explains
 * the mark, only a small function is in doubt.
 */
static bool mark_leaves_doubt(const struct function_notes *notes, bool is_small, bool is_cloned)
{
	if (notes->is_copy && notes->has_bare_mark)
		return false;
	return notes->is_marked && (is_small || (notes->has_bare_mark && !is_cloned));
}

static bool is_small_destructor(const struct surveying *s, const struct surveyed_function *function)
{
	const char *name = survey_string(&s->survey, function->source_name);
	const char *end = name + MAX(strlen(name), 4) - 4;

	return function->size <= SMALL_DESTRUCTOR_BYTES && starts_with(name, "_Z") &&
	       (streq(end, "D1Ev") || streq(end, "D2Ev"));
}

static bool may_be_traceless(const struct surveying *s, uint32_t position, const struct twins *twins, bool is_cloned)
{
	const struct surveyed_function *function = &s->survey.functions.items[position];
	const struct function_notes *notes = &s->notes[position];
	const bool is_small = function->size <= SMALL_FUNCTION_BYTES || notes->is_pure;
	const bool is_cxx = starts_with(survey_string(&s->survey, function->name), "_Z");
	/* In C, such a function is a callback. In C++ it is virtual, and those are often called directly too. */
	const bool is_callback = function->flags & SURVEYED_ADDRESS_TAKEN && !is_cxx;

	if (is_small && !(function->flags & (SURVEYED_CALLED | SURVEYED_ADDRESS_TAKEN)))
		return true;
	/* The compiler may have worked out every call, and under LTO it marks nothing that it has. */
	if (function->flags & SURVEYED_ONLY_COMPUTES && !(function->flags & SURVEYED_CALLED) &&
	    (!is_callback || notes->is_from_gcc_lto))
		return true;
	if (notes->was_merged)
		return !is_callback || !twins->has_original || twins->is_used;
	/* GCC also marks the function whose body it copies into a merged twin. */
	if (notes->is_from_gcc && is_callback && twins->has_merged && !twins->is_used)
		return false;
	if (mark_leaves_doubt(notes, is_small, is_cloned))
		return true;
	/* Clang inlines a destructor where it does nothing, and still calls it on the path of an exception. */
	if (!notes->is_from_gcc && function->flags & SURVEYED_HAS_DWARF && is_small_destructor(s, function))
		return true;
	/* Other compilers leave no mark. A call from its own CU shows that they chose not to inline it there. */
	return !notes->is_from_gcc && function->flags & SURVEYED_HAS_DWARF && notes->is_pure &&
	       function->size <= SMALL_FUNCTION_BYTES && !notes->called_in_cu;
}

void surveying_flag_traceless(struct surveying *s)
{
	static const struct twins no_twins;
	struct surveyed_function *functions = s->survey.functions.items;
	CLEANUP(freep) bool *is_cloned = xcalloc(s->survey.functions.count + 1, sizeof(bool)); /* by leader */
	CLEANUP(map_clear) struct map twins = { 0 };

	find_twins(s, &twins);
	for (uint32_t i = 0; i < s->survey.functions.count; i++)
		is_cloned[functions[i].leader] |= s->notes[i].is_copy;
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		const struct twins *own = s->notes[i].is_from_gcc ? twins_of(s, &twins, i) : &no_twins;

		if (!s->notes[i].is_cold && !s->notes[i].go &&
		    may_be_traceless(s, i, own, is_cloned[functions[i].leader]))
			functions[i].flags |= SURVEYED_MAY_BE_INLINED;
	}
	map_each(slot, &twins)
		free(slot->value);
}
