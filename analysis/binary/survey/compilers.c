#include "analysis/binary/survey/compilers.h"

#include <dwarf.h>

static bool has_shared_section(const struct survey *survey, const struct debug_info *info, Dwarf_Die *cu)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(cu, next, &base, &start, &end)) > 0;) {
		const uint32_t first = debug_info_is_code(info, start) ? survey_find(survey, start) : SURVEY_NONE;

		if (first != SURVEY_NONE && first + 1 < survey->functions.count &&
		    survey->functions.items[first + 1].vaddr < end)
			return true;
	}
	return false;
}

static const char *keep_attribute(struct debug_info *info, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return debug_info_keep(info, dwarf_formstring(dwarf_attr(die, name, &attribute)) ?: "");
}

struct cu_notes cu_notes_start(const struct survey *survey, struct debug_info *info, Dwarf_Die *cu, Dwarf_Die *full)
{
	const char *producer = keep_attribute(info, full, DW_AT_producer);
	Dwarf_Attribute attribute;

	return (struct cu_notes){ .producer = producer,
				  .name = keep_attribute(info, full, DW_AT_name),
				  .language = (int)debug_info_number(dwarf_attr(full, DW_AT_language, &attribute)),
				  .is_from_clang = strstr(producer, "clang"),
				  .shares_a_section = has_shared_section(survey, info, cu) };
}

/* A CU with one function cannot show how it was built, so it goes by the others if they all agree. */
void cu_notes_settle(struct cu_notes *cus, size_t count)
{
	bool some_share = false, some_do_not = false;

	for (size_t i = 0; i < count; i++) {
		some_share |= cus[i].is_from_clang && cus[i].shares_a_section;
		some_do_not |= cus[i].is_from_clang && !cus[i].shares_a_section && cus[i].own_functions > 1;
	}
	for (size_t i = 0; i < count; i++)
		cus[i].shares_a_section |= cus[i].is_from_clang && some_share && !some_do_not;
}

static bool is_unoptimized_clang(Dwarf_Die *cu, const struct cu_notes *notes)
{
	static const char mark[] = "clang version ";
	const char *version = strstr(notes->producer, mark);
	Dwarf_Half dwarf_version;

	/* Older compilers and formats never list calls. */
	return version && strtoul(version + strlen(mark), NULL, 10) >= 11 && !notes->lists_calls &&
	       dwarf_cu_info(cu->cu, &dwarf_version, NULL, NULL, NULL, NULL, NULL, NULL) == 0 && dwarf_version >= 5;
}

void cu_notes_describe(const struct cu_notes *cu_notes, Dwarf_Die *cu, struct function_notes *notes)
{
	const char *producer = cu_notes->producer;
	const int language = cu_notes->language;
	const bool is_plain = language == DW_LANG_Go || language == DW_LANG_Mips_Assembler;

	notes->is_from_gcc = starts_with(producer, "GNU ");
	notes->is_from_gcc_lto = starts_with(producer, "GNU GIMPLE");
	/* A CU of GCC's link-time optimiser also covers what was compiled without -g. */
	notes->is_described = is_plain || (cu_notes->has_types && !notes->is_from_gcc_lto);
	notes->may_be_lto = notes->is_from_gcc ? notes->is_from_gcc_lto : !is_plain && !cu_notes->shares_a_section;
	notes->is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
			language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
	notes->may_be_cxx20 = !starts_with(producer, "GNU C++1") && !starts_with(producer, "GNU C++98");
	notes->is_unoptimized = is_unoptimized_clang(cu, cu_notes);
	notes->cu_has_hidden_callers = cu_notes->has_hidden_callers;
}
