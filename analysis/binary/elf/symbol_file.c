#include "analysis/binary/elf/symbol_file.h"

#include <sys/stat.h>

#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/function_table.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"

#define PAGE_BYTES (4 * KIB)

void symbol_file_clear(struct symbol_file *file)
{
	free(TAKE(file->build_id));
	free(TAKE(file->common_id));
}

static Elf *open_headers(int fd, GElf_Ehdr *header)
{
	elf_version(EV_CURRENT);

	CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	return elf && gelf_getehdr(elf, header) ? TAKE(elf) : NULL;
}

int symbol_file_describe(int fd, struct symbol_file *ret, struct error *err)
{
	GElf_Ehdr header;
	CLEANUP(elf_endp) Elf *elf = open_headers(fd, &header);
	struct stat status;
	bool has_code = false;

	if (!elf || fstat(fd, &status) < 0)
		return error_set(err, -ENOEXEC, "it is no ELF file; give a binary or its debug file");

	const uint64_t size = (uint64_t)status.st_size;
	bool is_whole = count_add(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize) <= size;
	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);) {
		has_code |= elf_section_is_code(&section);
		is_whole &= section.header.sh_type == SHT_NOBITS ||
			    count_add(section.header.sh_offset, section.header.sh_size) <= size;
	}
	if (!is_whole)
		return error_set(err, -EBADMSG, "it is damaged or cut short; use a complete copy");

	CLEANUP(common_link_clear) struct common_link link = common_link_read(fd, elf);
	*ret = (struct symbol_file){
		.build_id = elf_read_build_id(elf),
		.common_id = header.e_phnum ? TAKE(link.id) : NULL,
		.has_code = has_code || !header.e_shoff,
		.has_symtab = elf_find_section(elf, ".symtab", NULL),
		.has_dwarf = elf_has_dwarf(elf),
	};
	/* A common file may hold nothing but strings. */
	ret->is_common = !has_code && !header.e_phnum && (ret->has_dwarf || elf_find_section(elf, ".debug_str", NULL));
	return 0;
}

DEFINE_COMPARE_2(compare_sections, struct section, vaddr, size)

/* A debug file keeps the headers of the code sections. */
static void read_sections(Elf *elf, struct layout *layout)
{
	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);) {
		section.header.sh_type = SHT_PROGBITS;
		if (elf_section_is_code(&section) && layout->sections.count < LAYOUT_SECTIONS_MAX)
			vec_push(&layout->sections, { section.header.sh_addr, section.header.sh_size,
						      layout_add_string(layout, section.name) });
	}
	vec_sort(&layout->sections, compare_sections);
}

static bool has_sections_of(const struct layout *layout, const struct layout *base)
{
	vec_each(section, &base->sections) {
		const struct section *its = layout_find_section(layout, section->vaddr);

		if (!its || compare_sections(its, section))
			return false;
	}
	return true;
}

/* A debug file's own offsets mean nothing. If there is one code segment and all of it was mapped, the mapping tells. */
static bool place_code(Elf *elf, const struct recorded_mapping *mapping, struct layout *layout)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD && header.p_flags & PF_X)
			vec_push(&layout->segments, { mapping->file_offset + header.p_vaddr % PAGE_BYTES,
						      header.p_vaddr, header.p_memsz });
	return layout->segments.count == 1 &&
	       extent_is_valid(layout->segments.items->vaddr, layout->segments.items->size) &&
	       mapping->size - (layout->segments.items->vaddr % PAGE_BYTES + layout->segments.items->size) < PAGE_BYTES;
}

struct naming {
	struct layout *layout;
	struct candidates symbols;
};

static void add_symbol(const struct elf_symbol *symbol, void *context)
{
	struct naming *naming = context;

	if (streq(symbol->name, "__hot_start"))
		naming->layout->hot_start = symbol->vaddr;
	else if (streq(symbol->name, "__hot_end"))
		naming->layout->hot_end = symbol->vaddr;
	else if (symbol->kind != SYMBOL_OTHER && layout_code_end(naming->layout, symbol->vaddr))
		vec_push(&naming->symbols,
			 { symbol->vaddr, symbol->name, (uint32_t)MIN(symbol->size, UINT32_MAX),
			   symbol->kind == SYMBOL_FUNCTION ? CANDIDATE_FUNCTION : CANDIDATE_LABEL, symbol->binding });
}

/* The stubs and the bounds of functions came from the code, so the stored layout supplies them. */
static void name_functions(struct elf_file *file, const struct layout *base, struct layout *layout)
{
	CLEANUP(function_bounds_clear) struct function_bounds bounds = { 0 };
	struct naming naming = { layout };

	elf_file_walk_symbols(file, add_symbol, &naming);
	for (size_t i = 0; base && i < base->functions.count; i++) {
		const struct function *function = &base->functions.items[i];
		const char *name = layout_string(base, function->name);

		vec_push(&bounds, *function);
		if (*name && layout_is_stub(base, function))
			vec_push(&naming.symbols, { function->vaddr, name,
						    .kind = strchr(name, '@') ? CANDIDATE_STUB : CANDIDATE_LABEL });
	}
	candidates_settle(&naming.symbols);
	function_table_build(layout, &naming.symbols, &bounds);
	candidates_clear(&naming.symbols);
	if (!layout->hot_start || layout->hot_start >= layout->hot_end)
		layout->hot_start = layout->hot_end = 0;
}

int symbol_file_read_layout(int fd, const struct layout *base, const struct recorded_mapping *mapping,
			    struct layout **ret, struct error *err)
{
	struct elf_file file = { .mini_tried = true, .go_tried = true };
	CLEANUP(elf_endp) Elf *elf = file.debug = open_headers(fd, &file.header);
	CLEANUP(layout_freep) struct layout *layout = layout_new();

	if (!elf || !elf_find_section(elf, ".symtab", NULL))
		return error_set(err, -ENODATA, "it has no symbol table; give the binary too");
	layout->machine = file.header.e_machine;
	read_sections(elf, layout);
	if (base && (base->machine != layout->machine || !has_sections_of(layout, base)))
		return error_set(err, -ESTALE, "it describes other code than the file that ran; give that build's");
	for (size_t i = 0; base && i < base->segments.count; i++)
		vec_push(&layout->segments, base->segments.items[i]);
	if (!base && !place_code(elf, mapping, layout))
		return error_set(err, -ENODATA, "the recording does not show where its code was; give the binary too");
	name_functions(&file, base, layout);
	*ret = TAKE(layout);
	return 0;
}
