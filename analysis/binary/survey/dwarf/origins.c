#include "analysis/binary/survey/dwarf/state.h"
#include "analysis/binary/symbol_name.h"

#define ORIGIN_CHAIN_MAX 16

/*
 * 1 + the index of the CU that a unit's DIEs belong to. Each CU gets its own view of the partial units that it
 * imports, so that the verdicts are the same as before dwz merged the CUs' DIEs.
 */
static size_t owner_of(const struct dwarf_walk *walk, Dwarf_CU *unit)
{
	return (size_t)(map_get(&walk->cus, (uintptr_t)unit) ?: map_get(&walk->importers, (uintptr_t)unit))
		       ?: walk->cu + 1;
}

/* A file's number belongs to the CU that holds the attribute, which under LTO is not that of the code. */
const char *walk_file_of(struct dwarf_walk *walk, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	if (!debug_info_inherited(die, name, &attribute))
		return NULL;

	const size_t cu = walk->split ? walk->cu + 1 : (size_t)map_get(&walk->cus, (uintptr_t)attribute.cu);

	return cu ? debug_info_file(walk->info, cu - 1, debug_info_number(&attribute))
		  : debug_info_imported_file(walk->info, walk->cu, &attribute);
}

/*
 * CUs reach one header by many paths, so only its own name counts. Other files go by their directory too, which
 * keeps a/util.c apart from b/util.c.
 */
uint64_t surveying_hash_place(const char *path, uint32_t line)
{
	const char *slash = strrchr(path, '/'), *from = slash ? slash + 1 : path, *extension = strrchr(from, '.');

	if (slash && extension && extension[1] == 'c') {
		const char *directory = slash;

		while (directory > path && directory[-1] != '/')
			directory--;
		from = *directory == '.' ? from : directory;
	}
	return hash_word(hash_text(from) + line) | 1;
}

static bool is_in_own_file(struct dwarf_walk *walk, const struct origin *origin)
{
	const struct cu_notes *cu = &walk->cu_notes[origin->cu - 1];

	/* A CU of Go is a package, and one linker describes them all. Its trampolines have no file. */
	return cu->language == DW_LANG_Go ||
	       (origin->file && streq(text_basename(cu->name), text_basename(origin->file)));
}

static struct origin *origin_new(struct dwarf_walk *walk, Dwarf_Die *die)
{
	struct origin *origin = xcalloc(1, sizeof(*origin));
	Dwarf_Attribute attribute;
	const char *linked = dwarf_formstring(debug_info_inherited(die, DW_AT_linkage_name, &attribute));

	if (!linked)
		linked = dwarf_formstring(debug_info_inherited(die, DW_AT_MIPS_linkage_name, &attribute));
	origin->name = dwarf_formstring(debug_info_inherited(die, DW_AT_name, &attribute));
	if (origin->name && walk->split)
		origin->name = debug_info_keep(walk->info, origin->name);
	origin->has_linkage_name = linked;
	if (linked || origin->name) {
		CLEANUP(symbol_name_clear) struct symbol_name name = symbol_name_parse(linked ? linked : origin->name);

		origin->key = symbol_name_key(name.source);
	}
	origin->file = walk_file_of(walk, die, DW_AT_decl_file);
	origin->line = debug_info_number(debug_info_inherited(die, DW_AT_decl_line, &attribute));
	origin->place = origin->file && origin->line ? surveying_hash_place(origin->file, origin->line) : 0;
	origin->is_external = has_flag(die, DW_AT_external);
	origin->is_artificial = has_flag(die, DW_AT_artificial);
	origin->is_virtual = debug_info_number(debug_info_inherited(die, DW_AT_virtuality, &attribute));

	const uint32_t inlined = debug_info_number(dwarf_attr(die, DW_AT_inline, &attribute));

	origin->marked_inlined = inlined == DW_INL_inlined || inlined == DW_INL_declared_inlined;
	origin->is_elsewhere = dwarf_hasattr(die, DW_AT_abstract_origin);
	origin->cu = owner_of(walk, die->cu);
	origin->is_stray = origin->cu > debug_info_cu_count(walk->info);
	origin->is_shared =
		!is_in_own_file(walk, origin) || (origin->is_external && inlined >= DW_INL_declared_not_inlined);
	/* GCC calls the body of a lambda artificial too. */
	origin->is_implicit = (origin->is_artificial && !is_lambda(origin)) ||
			      debug_info_number(debug_info_inherited(die, DW_AT_defaulted, &attribute));
	walk->lacks_parts |=
		origin->is_elsewhere || (!origin->name && debug_info_inherited(die, DW_AT_name, &attribute)) ||
		(dwarf_attr(die, DW_AT_specification, &attribute) && !debug_info_follow(&attribute, &(Dwarf_Die){ 0 }));
	return origin;
}

static uint64_t hash_origin(const struct origin *origin)
{
	return hash_word(origin->key + origin->marked_inlined) + origin->place;
}

/* The DIE's owner, its file and its offset there. No file that we can hold has an offset of 2^39. */
static uint64_t origin_key(const struct dwarf_walk *walk, Dwarf_Die *die)
{
	return (uint64_t)owner_of(walk, die->cu) << 40 | (uint64_t)is_in_other_file(walk, die) << 39 |
	       dwarf_dieoffset(die);
}

struct origin *walk_origin_of(struct dwarf_walk *walk, const Dwarf_Die *start)
{
	Dwarf_Die die = *start, next;
	Dwarf_Attribute attribute;

	for (int steps = 0; steps < ORIGIN_CHAIN_MAX; steps++) {
		if (!debug_info_follow(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &next))
			break;
		die = next;
	}

	const uint64_t key = origin_key(walk, &die);
	struct origin *origin = map_get(&walk->origins, key);

	if (!origin) {
		origin = origin_new(walk, &die);
		origin->die_key = key;
		map_put(&walk->origins, key, origin);
		if (origin->cu == walk->cu + 1 && !is_in_other_file(walk, &die))
			map_put(&walk->definitions, hash_origin(origin), origin);
	}
	return origin;
}

/* In DWARF 5, dwz copies a DIE whose file has a relative path to the common file, yet leaves it in its CU too. */
bool walk_is_spare_copy(const struct dwarf_walk *walk, const Dwarf_Die *die, const struct origin *origin)
{
	if (walk->split || !is_in_other_file(walk, die) || origin->lacks_code || origin->entries.count ||
	    origin->hosts.count)
		return false;
	if (origin->is_stray)
		return origin->file && *origin->file != '/';
	return map_get(&walk->definitions, hash_origin(origin));
}
