/*
 * Which functions may have been inlined into code that has no readable debug information. Nearly every binary holds
 * such code from the language's runtime, which was built long before the program and so has inlined none of it.
 */
#include <ctype.h>
#include <fnmatch.h>

#include "analysis/binary/demangle.h"
#include "analysis/binary/survey/internal.h"
#include "analysis/binary/symbol_name.h"

/* Whose code it is, by one of its names. The later of two wins. */
enum author {
	AUTHOR_UNKNOWN,
	AUTHOR_RESERVED,  /* a name that only the implementation should use */
	AUTHOR_STANDARD,  /* the C++ library, or a program's instance of one of its templates */
	AUTHOR_TOOLCHAIN, /* helpers that even a dynamically linked file gets */
	AUTHOR_START_UP,  /* linked before the program's own objects */
	AUTHOR_PROGRAM,
};

/* What kinds of code lack debug information. */
struct undescribed {
	bool program, standard_library;
};

bool survey_name_is_standard(const char *name)
{
	static const char *const marks[] = { "St", "Sa", "Sb",	       "Ss",	       "Si",
					     "So", "Sd", "9__gnu_cxx", "10__cxxabiv1", "14__gnu_internal" };

	if (!starts_with(name, "_Z"))
		return false;
	name += 2 + strspn(name + 2, "ZNKVRO");
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (starts_with(name, marks[i]))
			return true;
	return false;
}

static enum author author_of_name(const char *name)
{
	static const struct {
		const char *pattern;
		enum author author;
	} known[] = {
		{ "main", AUTHOR_PROGRAM },
		{ "_start", AUTHOR_START_UP },
		{ "_start_c", AUTHOR_START_UP },
		{ "_init", AUTHOR_START_UP },
		{ "_fini", AUTHOR_START_UP },
		{ "__wrap_main", AUTHOR_START_UP },
		{ "_dl_relocate_static_pie", AUTHOR_START_UP },
		{ "call_weak_fn", AUTHOR_START_UP },
		{ "register_tm_clones", AUTHOR_START_UP },
		{ "deregister_tm_clones", AUTHOR_START_UP },
		{ "__do_global_?tors_aux", AUTHOR_START_UP },
		{ "__do_init", AUTHOR_START_UP },
		{ "__do_fini", AUTHOR_START_UP },
		{ "frame_dummy", AUTHOR_START_UP },
		{ "abort", AUTHOR_TOOLCHAIN },
		{ "atexit", AUTHOR_TOOLCHAIN },
		{ "at_quick_exit", AUTHOR_TOOLCHAIN },
		{ "pthread_atfork", AUTHOR_TOOLCHAIN },
		{ "init_have_lse_atomics", AUTHOR_TOOLCHAIN },
		{ "__aarch64_*", AUTHOR_TOOLCHAIN },
		{ "__x86*", AUTHOR_TOOLCHAIN },
		{ "__libc_csu_*", AUTHOR_TOOLCHAIN },
		{ "__stack_chk_fail_local", AUTHOR_TOOLCHAIN },
		{ "__clang_call_terminate", AUTHOR_TOOLCHAIN },
		{ "__*[sdtx][ifc][234]", AUTHOR_TOOLCHAIN }, /* arithmetic, such as __udivti3 */
		{ "_GLOBAL__sub_I_InstrProfilingRuntime.cpp", AUTHOR_TOOLCHAIN },
		{ "lprof*", AUTHOR_RESERVED }, /* LLVM's profile runtime */
		{ "_GLOBAL__sub_I_eh_alloc.cc", AUTHOR_STANDARD },
		{ "_GLOBAL__sub_I_*[-_]inst.cc", AUTHOR_STANDARD },
		{ "_GLOBAL__*", AUTHOR_UNKNOWN },
	};

	if (starts_with(name, "_ZN10__cxxabiv1") || starts_with(name, "_ZNK10__cxxabiv1"))
		return AUTHOR_RESERVED;
	if (starts_with(name, "_Z"))
		return survey_name_is_standard(name) ? AUTHOR_STANDARD : AUTHOR_UNKNOWN;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (*name == *known[i].pattern && fnmatch(known[i].pattern, name, 0) == 0)
			return known[i].author;
	return *name == '_' && !symbol_name_is_mangled(name) ? AUTHOR_RESERVED : AUTHOR_UNKNOWN;
}

static enum author author_of(const struct survey *survey, const struct surveyed_function *function)
{
	enum author author = author_of_name(survey_string(survey, function->name));

	for (uint32_t i = 0; i < function->alias_count; i++) {
		const enum author other =
			author_of_name(survey_string(survey, survey->aliases.items[function->first_alias + i]));

		author = MAX(author, other);
	}
	return author;
}

static bool has_static_runtime(const struct survey *survey)
{
	vec_each(function, &survey->functions) {
		const char *name = survey_string(survey, function->name);

		if (starts_with(name, "__libc_start_main") || streq(name, "__gxx_personality_v0") ||
		    streq(name, "__llvm_profile_write_file"))
			return true;
	}
	return false;
}

static bool is_rust_runtime_crate(const char *name, size_t length)
{
	static const char *const crates[] = {
		"__rustc",     "addr2line",    "adler",		 "adler2", "alloc",	  "compiler_builtins",
		"core",	       "gimli",	       "hashbrown",	 "memchr", "miniz_oxide", "object",
		"panic_abort", "panic_unwind", "rustc_demangle", "std",	   "std_detect"
	};

	for (size_t i = 0; i < ARRAY_SIZE(crates); i++)
		if (strlen(crates[i]) == length && starts_with(name, crates[i]))
			return true;
	return false;
}

/* Whether each path in it begins with a crate of the standard library. A method of a primitive type has none. */
static bool names_only_rust_runtime(const char *linked)
{
	CLEANUP(freep) char *name = demangle(linked);
	bool found = *name == '<';

	for (const char *end = name; (end = strstr(end, "::")); end += 2) {
		const char *start = end;

		while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
			start--;
		if (start == end || (start > name && start[-1] == ':'))
			continue;
		if (!is_rust_runtime_crate(start, (size_t)(end - start)))
			return false;
		found = true;
	}
	return found;
}

static bool has_symbol_with(const struct survey *survey, const char *part)
{
	vec_each(function, &survey->functions)
		if (strstr(survey_string(survey, function->name), part))
			return true;
	return false;
}

/* Rust's standard library comes with line tables at most, and the compiler writes main() and the allocator's shims. */
static bool is_of_rust_runtime(const struct survey *survey, const struct surveyed_function *function)
{
	const char *name = survey_string(survey, function->name), *file = survey_string(survey, function->file);

	if (starts_with(name, "_R") || (starts_with(name, "_ZN") && strstr(name, "17h")))
		return names_only_rust_runtime(name);
	return starts_with(name, "__rust_") || starts_with(file, "/rustc/") || starts_with(file, "/usr/src/rustc-") ||
	       (streq(name, "main") && !*file && has_symbol_with(survey, "2rt10lang_start"));
}

/* The object files that have a static function with a reserved name. */
static void find_reserved_objects(const struct surveying *s, bool *is_in_one)
{
	CLEANUP(map_clear) struct map objects = { 0 };

	vec_each(name, &s->names)
		if (name->cu && author_of_name(survey_string(&s->survey, name->name)) == AUTHOR_RESERVED)
			map_put(&objects, name->cu, name);
	vec_each(name, &s->names)
		is_in_one[name->function] |= name->cu && map_get(&objects, name->cu);
}

/*
 * A static runtime has plain names too. The linker puts it after the program's objects, so it is taken to reach from a
 * reserved name to the next code that is known not to belong to it.
 */
static struct undescribed find_undescribed(const struct surveying *s)
{
	CLEANUP(freep) bool *in_reserved_object = xcalloc(s->survey.functions.count + 1, sizeof(bool));
	const bool is_static = has_static_runtime(&s->survey);
	struct undescribed found = { 0 };
	const bool is_rust = has_symbol_with(&s->survey, "rust_eh_personality");
	bool in_runtime = false;

	if (is_static)
		find_reserved_objects(s, in_reserved_object);
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		const struct surveyed_function *function = &s->survey.functions.items[i];

		if (s->notes[i].is_described) {
			in_runtime = false;
			continue;
		}

		const enum author author = is_rust && is_of_rust_runtime(&s->survey, function)
						   ? AUTHOR_TOOLCHAIN
						   : author_of(&s->survey, function);

		if (author >= AUTHOR_START_UP || function->file)
			in_runtime = false;
		else if (is_static && (author == AUTHOR_RESERVED || in_reserved_object[i]))
			in_runtime = true;
		if (s->notes[i].is_cold || starts_with(survey_string(&s->survey, function->name), "_ZT"))
			continue;
		found.standard_library |= author == AUTHOR_STANDARD;
		if (in_runtime || (author > AUTHOR_RESERVED && author != AUTHOR_PROGRAM))
			continue;
		found.program = true;
		s->survey.functions.items[i].flags |= SURVEYED_UNDESCRIBED;
	}
	return found;
}

/* A weak function is inline, a template, or replaceable. A namesake without DWARF may be a copy of the same source. */
static void note_shared_names(struct surveying *s)
{
	for (size_t first = 0, end = 0; first < s->names.count; first = end) {
		bool has_undescribed = false;

		for (; end < s->names.count && s->names.items[end].key == s->names.items[first].key; end++)
			has_undescribed |=
				!s->notes[s->names.items[end].function].is_described && !s->names.items[end].is_derived;
		for (const struct known_name *name = &s->names.items[first]; name < &s->names.items[end]; name++)
			s->notes[name->function].is_shared |= name->is_weak || has_undescribed;
	}
}

void surveying_flag_unknown_inlining(struct surveying *s)
{
	const struct undescribed undescribed = find_undescribed(s);

	note_shared_names(s);
	for (uint32_t i = 0; i < s->survey.functions.count; i++) {
		struct surveyed_function *function = &s->survey.functions.items[i];
		const struct function_notes *notes = &s->notes[i];
		const char *name = survey_string(&s->survey, function->name);
		bool is_unknown;

		/* DWARF need not describe a thunk or a cold part, which go with their function. */
		if (!notes->is_described)
			is_unknown = function->leader == i || !(notes->is_cold || starts_with(name, "_ZT"));
		else if (undescribed.program)
			is_unknown = notes->is_shared || notes->may_be_lto;
		else
			is_unknown = undescribed.standard_library && survey_name_is_standard(name);
		function->flags |= is_unknown ? SURVEYED_INLINING_UNKNOWN : 0;
	}
	survey_spread_flags(&s->survey, SURVEYED_INLINING_UNKNOWN);
}
