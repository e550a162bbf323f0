/* The symbol tables of a binary, of its debug file and of its MiniDebugInfo, and Go's function table. */
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/go/table.h"

/* Names lie in another order than their symbols, so each would be a cache miss unless fetched early. */
#define NAMES_AHEAD 16

struct walk {
	uint16_t machine;
	void (*visit)(const struct elf_symbol *symbol, void *context);
	void *context;
	bool has_go_symbols;
};

/* $x, $d, $a and $t, bare or before a dot, mark where instructions and data alternate. */
static bool is_mapping_symbol(uint16_t machine, const char *name)
{
	return (machine == EM_AARCH64 || machine == EM_ARM) && name[0] == '$' && name[1] &&
	       (!name[2] || name[2] == '.');
}

static bool is_marker(const char *name)
{
	return starts_with(name, ".") || starts_with(name, "__start_") || starts_with(name, "__stop_") ||
	       streq(name, "__hot_start") || streq(name, "__hot_end");
}

static enum symbol_kind classify(Elf *elf, const GElf_Sym *symbol, const char *name)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	GElf_Shdr home;

	if (type == STT_FUNC || type == STT_GNU_IFUNC)
		return SYMBOL_FUNCTION;
	if (type != STT_NOTYPE || symbol->st_shndx >= SHN_LORESERVE || is_marker(name) ||
	    !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &home))
		return SYMBOL_OTHER;
	/* The end of one section is often the start of the next, which such a symbol must not name. */
	return home.sh_flags & SHF_EXECINSTR && symbol->st_value - home.sh_addr < home.sh_size ? SYMBOL_LABEL
											       : SYMBOL_OTHER;
}

/* Linkers put what they made local after a nameless file, and link-time optimisers mix all files into their own. */
static bool names_one_source(const char *file)
{
	return file && *file && !streq(file, "<artificial>") && !streq(file, "ld-temp.o") && !strstr(file, ".ltrans");
}

/* False if there is no readable table of that type. */
static bool walk_table(struct walk *walk, Elf *elf, uint32_t type, enum name_source source)
{
	struct elf_section table = { 0 };
	uint32_t cu = 0;
	GElf_Sym raw, later;

	do {
		if (!elf_next_section(elf, &table))
			return false;
	} while (table.header.sh_type != type);

	Elf_Data *data = table.header.sh_size <= ELF_TABLE_MAX ? elf_section_data(table.scn) : NULL;
	const char *names = data && elf_section_data(elf_getscn(elf, table.header.sh_link))
				    ? elf_strptr(elf, table.header.sh_link, 0)
				    : NULL;
	if (!names)
		return false;

	for (int i = 1; gelf_getsym(data, i, &raw); i++) {
		const char *name =
			raw.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf, table.header.sh_link, raw.st_name);

		if (gelf_getsym(data, i + NAMES_AHEAD, &later))
			__builtin_prefetch(names + later.st_name); /* harmless if it is out of bounds */
		if (GELF_ST_TYPE(raw.st_info) == STT_FILE)
			cu = names_one_source(name) ? (uint32_t)i : 0;
		if (!name || !*name || is_mapping_symbol(walk->machine, name))
			continue;

		struct elf_symbol symbol = {
			.name = name,
			.vaddr = raw.st_value,
			.size = raw.st_size,
			.kind = classify(elf, &raw, name),
			.binding = GELF_ST_BIND(raw.st_info),
			.source = source,
			.cu = GELF_ST_BIND(raw.st_info) == STB_LOCAL && !GELF_ST_VISIBILITY(raw.st_other) ? cu : 0,
			.is_resolver = GELF_ST_TYPE(raw.st_info) == STT_GNU_IFUNC,
		};
		if (walk->machine == EM_ARM && symbol.kind == SYMBOL_FUNCTION)
			symbol.vaddr &= ~UINT64_C(1);
		walk->has_go_symbols |= source != NAMES_DYNSYM && *name == 'r' && streq(name, "runtime.text");
		walk->visit(&symbol, walk->context);
	}
	return true;
}

static void walk_go_table(const struct walk *walk, const struct go_table *table)
{
	vec_each(function, go_table_functions(table))
		walk->visit(&(struct elf_symbol){ .name = function->name,
						  .vaddr = function->vaddr,
						  .size = function->size,
						  .kind = function->is_foreign ? SYMBOL_LABEL : SYMBOL_FUNCTION,
						  .binding = STB_GLOBAL,
						  .source = NAMES_MINI_DEBUG_INFO },
			    walk->context);
}

void elf_file_walk_symbols(struct elf_file *file, void (*visit)(const struct elf_symbol *symbol, void *context),
			   void *context)
{
	struct walk walk = { file->header.e_machine, visit, context };

	/* The binary's own table may have been thinned, so the debug file's comes first. */
	if (!walk_table(&walk, file->debug, SHT_SYMTAB, NAMES_SYMTAB) &&
	    !walk_table(&walk, file->elf, SHT_SYMTAB, NAMES_SYMTAB))
		walk_table(&walk, elf_file_mini_debug_info(file), SHT_SYMTAB, NAMES_MINI_DEBUG_INFO);
	walk_table(&walk, file->elf, SHT_DYNSYM, NAMES_DYNSYM);
	if (!walk.has_go_symbols && go_table_of(file))
		walk_go_table(&walk, go_table_of(file));
}
