/*
 * The optimiser can work out a call even of a large function, and keep none of its code. Some such calls leave a trace.
 * Where none is left, deleting the function mostly fails to build. But if another definition would take its place, the
 * program changes in silence, so for those functions the call must be ruled out.
 */
#include "analysis/binary/survey/effects.h"
#include "common/base/compare.h"

/* A function with more possible callers than this is only flagged, which bounds the lists of hosts. */
#define POSSIBLE_HOSTS_MAX 64

/* What holds for some member of a family. */
struct family {
	bool is_marked, is_split, is_inlined, is_used;
	bool is_weak, is_global, has_original;
};

struct evaluation {
	struct surveying *s;
	struct effects effects, constant_effects; /* for the optimiser, and for the front end before C++20 */
	struct family *families;		  /* by leader */
	struct function_pairs by_cu;		  /* from a CU to each of its functions, sorted */
	bool exports_on_demand;
};

DEFINE_COMPARE(compare_cus, struct function_pair, from)

/* Unless told to export everything, the linker exports from a program only the names that its libraries know too. */
static bool exports_on_demand(const struct surveying *s)
{
	vec_each(function, &s->survey.functions)
		if (function->flags & SURVEYED_EXPORTED && streq(survey_string(&s->survey, function->name), "_start"))
			return false;
	return elf_file_find_header(s->file, PT_INTERP);
}

static void gather(struct evaluation *e)
{
	const struct surveying *s = e->s;

	e->families = xcalloc(s->survey.functions.count + 1, sizeof(*e->families));
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		const struct surveyed_function *function = &s->survey.functions.items[i];
		const struct function_notes *notes = &s->notes[i];
		struct family *family = &e->families[function->leader];

		if (notes->is_cold)
			continue;
		family->is_marked |= notes->is_marked || notes->has_bare_definition || notes->was_merged;
		family->is_split |=
			notes->is_inlined_in_itself || strstr(survey_string(&s->survey, function->name), ".part.");
		family->is_inlined |= notes->is_inlined_in_another;
		family->is_used |= function->flags & SURVEYED_ADDRESS_TAKEN ||
				   (function->flags & SURVEYED_CALLED && !notes->is_copy);
		family->has_original |= !notes->is_copy;
		vec_push(&e->by_cu, { notes->cu, i });
	}
	vec_each(name, &s->names) {
		struct family *family = &e->families[s->survey.functions.items[name->function].leader];

		family->is_weak |= name->is_weak;
		family->is_global |= !name->is_weak && !name->is_local;
	}
	vec_sort(&e->by_cu, compare_cus);
	e->exports_on_demand = exports_on_demand(s);
}

static bool is_of_cxx_library(const struct survey *survey, const struct surveyed_function *function)
{
	return strstr(survey_string(survey, function->file), "/include/c++/");
}

/*
 * Any C++ function may be an overload, a specialisation or hide another, and what would take its place need have left
 * no trace. In Rust it takes a trait's default, and in C a second definition of the name.
 */
static bool may_have_stand_in(const struct evaluation *e, uint32_t position)
{
	const struct survey *survey = &e->s->survey;
	const struct surveyed_function *function = &survey->functions.items[position];
	const struct function_notes *notes = &e->s->notes[position];
	const char *name = survey_string(survey, function->source_name);

	if (notes->is_lambda || is_of_cxx_library(survey, function) || streq(name, "main"))
		return false;
	if (ends_with(survey_string(survey, function->file), ".rs"))
		return starts_with(name, "_R") || strstr(name, "$u20$as$u20$");
	/* GCC's link-time optimiser makes a weak function strong. It splits off the early return to inline that. */
	if (notes->is_from_gcc_lto && notes->is_external && e->families[function->leader].is_split)
		return true;
	return starts_with(name, "_Z") || (notes->is_cxx && !notes->is_from_gcc_lto) || notes->has_rival ||
	       e->families[function->leader].is_weak || (function->flags & SURVEYED_EXPORTED && e->exports_on_demand) ||
	       c_library_defines(name);
}

/* The front end evaluates a constexpr function in any CU, with no mark. Such a function is inline. */
static bool may_be_constexpr(struct evaluation *e, uint32_t position)
{
	const struct surveyed_function *function = &e->s->survey.functions.items[position];
	const struct function_notes *notes = &e->s->notes[position];

	if (!starts_with(survey_string(&e->s->survey, function->name), "_Z") || e->families[function->leader].is_global)
		return false;
	return notes->may_be_cxx20 ||
	       (!notes->is_virtual && effects_of(&e->constant_effects, position).may_return_quietly);
}

/* GCC marks what it inlines, except at link time, and without inlining it drops only calls that have no effect. */
static bool compiler_rules_out(struct evaluation *e, uint32_t position, struct conduct conduct)
{
	const struct function_notes *notes = &e->s->notes[position];
	const struct family *family = &e->families[e->s->survey.functions.items[position].leader];

	if (family->is_marked || may_be_constexpr(e, position))
		return false;
	return notes->is_unoptimized || (notes->is_from_gcc && !notes->is_from_gcc_lto && conduct.has_effect);
}

/* Neither the compiler's members nor the library's templates name a program's virtual method. */
static bool could_call(const struct surveying *s, uint32_t caller, uint32_t position)
{
	const struct surveyed_function *function = &s->survey.functions.items[position];
	const struct surveyed_function *other = &s->survey.functions.items[caller];
	const char *name = survey_string(&s->survey, function->source_name);

	if (other->leader == function->leader)
		return false;
	if (!s->notes[position].is_virtual || ends_with(name, "D0Ev") || ends_with(name, "D1Ev") ||
	    ends_with(name, "D2Ev"))
		return true;
	return !is_of_cxx_library(&s->survey, other) &&
	       !(other->flags & SURVEYED_NO_SOURCE && s->notes[caller].is_virtual);
}

/* If only its own CU saw its body, it cannot have run unless a function of that CU did. Makes those its hosts. */
static bool confine_to_cu(struct evaluation *e, uint32_t position)
{
	struct surveying *s = e->s;
	struct surveyed_function *function = &s->survey.functions.items[position];
	const struct function_notes *notes = &s->notes[position];

	if (notes->is_shared || notes->may_be_lto || notes->cu_has_hidden_callers || may_be_constexpr(e, position))
		return false;

	const size_t first = vec_upper_bound(&e->by_cu, from, notes->cu - 1);
	const size_t end = vec_upper_bound(&e->by_cu, from, notes->cu), before = s->hosts.count;

	if (end - first > POSSIBLE_HOSTS_MAX)
		return false;
	for (size_t i = first; i < end; i++) {
		const uint32_t caller = e->by_cu.items[i].to;

		if (could_call(s, caller, position))
			vec_push(&s->hosts, { position, caller });
	}
	function->flags |= s->hosts.count > before ? SURVEYED_POSSIBLE_HOSTS : 0;
	return true;
}

/*
 * GCC splits the early return from the rest of a function only for the sake of a caller, unless it is to optimise at
 * link time. If it has none now, and no inlined copy, then the call took that way.
 */
static bool left_a_trace(const struct evaluation *e, uint32_t position)
{
	const struct family *family = &e->families[e->s->survey.functions.items[position].leader];

	return e->s->notes[position].has_bare_definition ||
	       (family->is_split && !e->s->notes[position].is_from_gcc_lto && family->has_original &&
		!family->is_inlined && !family->is_used);
}

static bool may_be_evaluated(struct evaluation *e, uint32_t position)
{
	const bool has_trace = left_a_trace(e, position);

	if (!has_trace && !may_have_stand_in(e, position))
		return false;

	const struct conduct conduct = effects_of(&e->effects, position);

	return conduct.may_return_quietly &&
	       (has_trace || !(compiler_rules_out(e, position, conduct) || confine_to_cu(e, position)));
}

void surveying_flag_evaluated(struct surveying *s)
{
	struct evaluation e = { .s = s, .effects = { s }, .constant_effects = { s, .allocation_lasts = true } };

	gather(&e);
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		struct surveyed_function *function = &s->survey.functions.items[i];
		const struct function_notes *notes = &s->notes[i];

		/* A copy may lack the early return, so it is judged only where no original is left. */
		if (notes->is_described && !notes->is_cold && !notes->go &&
		    !(notes->is_copy && e.families[function->leader].has_original) &&
		    !(function->flags & (SURVEYED_MAY_BE_INLINED | SURVEYED_NO_SOURCE)) && may_be_evaluated(&e, i))
			function->flags |= SURVEYED_MAY_BE_INLINED;
	}
	survey_spread_flags(&s->survey, SURVEYED_POSSIBLE_HOSTS);
	effects_clear(&e.effects);
	effects_clear(&e.constant_effects);
	free(e.families);
	function_pairs_clear(&e.by_cu);
}
