/* lld's symbol ordering file: the functions that ran, each after its most frequent caller, the hottest first. */
#include <ctype.h>
#include <dwarf.h>

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/export/call_order.h"
#include "analysis/export/consumer.h"
#include "analysis/export/interned.h"
#include "analysis/export/languages.h"
#include "analysis/heat/function_heat.h"
#include "common/base/compare.h"
#include "common/base/text/quantity.h"

#define PAGE_BYTES (4 * KIB)
#define FUNCTION_ALIGNMENT 16

DEFINE_COMPARE(compare_addresses, struct placed, function->vaddr)

/* lld splits at newlines, trims each line and takes one that starts with # for a comment. There is no escape. */
static bool fits_a_line(const char *name)
{
	for (const char *at = name; *at; at++)
		if (iscntrl((unsigned char)*at))
			return false;
	return *name != '#' && *name != ' ' && !ends_with(name, " ");
}

static struct placement choose_functions(struct export *export, const struct export_binary *binary)
{
	const struct counts *counts = &binary->profile->kinds[profile_best_kind(binary->profile)];
	CLEANUP(function_heats_clear)
	struct function_heats heats = function_heat_hottest(binary->layout, counts, SIZE_MAX);
	struct placement chosen = { 0 };
	size_t nameless = 0, unwritable = 0;

	vec_each(heat, &heats) {
		if (!heat->function)
			continue;
		nameless += !heat->function->name;
		if (!consumer_knows_function(binary->layout, heat->function))
			continue;

		const char *name = layout_string(binary->layout, heat->function->name);

		if (fits_a_line(name))
			vec_push(&chosen, { heat->function, name, heat->weight });
		else
			unwritable++;
	}
	if (nameless)
		export_warn(export,
			    "%zu of the functions that ran have no symbol and are left out; install the debug file, or "
			    "give an unstripped copy with --binary",
			    nameless);
	if (unwritable)
		export_warn(export,
			    "%zu of the functions that ran have names that lld's file cannot hold and are left out",
			    unwritable);
	return chosen;
}

/* `chosen` is by address. */
static void report_pages(struct export *export, const struct placement *chosen)
{
	uint64_t before = 0, next_page = 0, bytes = 0;

	vec_each(placed, chosen) {
		const struct function *function = placed->function;
		const uint64_t end_page = (function->vaddr + function->size - 1) / PAGE_BYTES + 1;
		/* It can ask for no more alignment than it has now. */
		const uint64_t alignment = UINT64_C(1) << __builtin_ctzll(function->vaddr | FUNCTION_ALIGNMENT);

		before += end_page - MAX(function->vaddr / PAGE_BYTES, next_page);
		next_page = end_page;
		bytes += (function->size + alignment - 1) / alignment * alignment;
	}

	const uint64_t after = MIN((bytes + PAGE_BYTES - 1) / PAGE_BYTES, before);

	vec_push(&export->details, { "functions", chosen->count });
	vec_push(&export->details, { "page_size", PAGE_BYTES });
	vec_push(&export->details, { "pages_before", before });
	vec_push(&export->details, { "pages_after", after });
	export_note(export,
		    "the %zu functions that ran (%s) touch %s of the %s pages, and would fit in %s: about %s saved",
		    chosen->count, format_size(bytes).text, format_count(before).text, format_size(PAGE_BYTES).text,
		    format_count(after).text, format_count(before - after).text);
}

/* A CU has one address range for each section of code, so two functions in one range share a section. */
static bool shares_a_section(const struct layout *layout, const struct debug_info *info,
			     const struct function *function)
{
	Dwarf_Addr base, start, end;
	size_t index;

	if (!debug_info_find_cu(info, function->vaddr, &index))
		return false;

	Dwarf_Die cu = debug_info_cu(info, index);

	if (dwarf_srclang(&cu) == DW_LANG_Mips_Assembler)
		return false;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(&cu, at, &base, &start, &end)) > 0;) {
		if (start > function->vaddr || function->vaddr >= end)
			continue;

		const struct function *last = layout_find_function(layout, end - 1);

		return start < function->vaddr || (last && last != function);
	}
	return false;
}

/* `chosen` is hottest first. Only the hottest are checked, so that the cost does not grow with the program. */
static void warn_of_shared_sections(struct export *export, const struct export_binary *binary,
				    const struct placement *chosen)
{
	CLEANUP(debug_info_freep) struct debug_info *info = binary->file ? debug_info_open(binary->file) : NULL;

	for (size_t i = 0; info && i < MIN(chosen->count, 100); i++) {
		if (shares_a_section(binary->layout, info, chosen->items[i].function)) {
			export_warn(export,
				    "hot code was compiled without -ffunction-sections, so lld can move it only a "
				    "whole object file at a time: compile it again, as linking again is not enough");
			return;
		}
	}
}

/* A name moves every static function that has it, and lld warns of one that comes twice. */
static void write_names(struct export *export, const struct placement *chosen)
{
	CLEANUP(interned_clear) struct interned written = { 0 };
	bool is_new;

	vec_each(placed, chosen) {
		interned_number(&written, placed->name, strlen(placed->name), &is_new);
		if (is_new)
			export_printf(export, "%s\n", placed->name);
	}
}

static int add_symbol_order(struct export *export, const struct export_binary *binary, struct error *err)
{
	const struct languages languages = languages_sampled(binary);

	if (languages_check(&languages, true, err) < 0 ||
	    consumer_need_functions(binary, profile_best_kind(binary->profile), "lld", err) < 0)
		return err->code;

	CLEANUP(placement_clear) struct placement chosen = choose_functions(export, binary);

	if (!chosen.count)
		return error_set(err, -ENODATA, "lld could move none of the sampled functions of %s; sample for longer",
				 binary->path);
	if (binary->layout->hot_end)
		export_warn(export, "BOLT has already ordered this binary's functions, and has made some that lld will "
				    "not find; sample the binary that BOLT was given");
	vec_sort(&chosen, compare_addresses);
	report_pages(export, &chosen);
	order_by_calls(&chosen, &(binary->estimate ?: binary->profile)->kinds[COUNT_BRANCH]);
	write_names(export, &chosen);
	warn_of_shared_sections(export, binary, &chosen);
	if (languages.rust)
		languages_order_symbols_in_rust(export, &languages);
	if (!languages.other)
		return 0;

	const struct build_signs signs = consumer_build_signs(binary);
	const bool clang = signs.unique_names || consumer_is_from_clang(binary);

	export_command(export,
		       "%s -O2 -g%s -ffunction-sections -fuse-ld=lld -Xlinker --symbol-ordering-file=%s $SOURCES",
		       clang ? (signs.cxx ? "clang++" : "clang") : (signs.cxx ? "c++" : "cc"),
		       signs.unique_names ? " -funique-internal-linkage-names" : "", export->output);
	return 0;
}

const struct export_format export_format_symbol_order = {
	.name = "symbol-order",
	.estimates = ESTIMATES_ALWAYS,
	.add = add_symbol_order,
};
