/*
 * PLT stubs have no symbols. Each jumps through a GOT slot, and the slot's relocation says where to.
 * Reading the slot from the instructions works for every linker's order and entry size.
 */
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"
#include "common/base/cursor.h"

#define PLT_SIZE_MAX (64 * MIB)
#define RELOCATIONS_PER_READ 2048

#define A64_BTI_C 0xd503245f
#define A64_STP_X16_X30 0xa9bf7bf0
#define A64_IS_ADRP_X16(word) (((word)&0x9f00001f) == 0x90000010)
#define A64_IS_LDR_X17_X16(word) (((word)&0xffc003ff) == 0xf9400211)

struct jump {
	uint64_t slot;
	struct plt_stub stub;
};

DEFINE_VEC(jumps, struct jump)

static bool skip_bytes(struct cursor *c, const char *bytes)
{
	size_t size = strlen(bytes);

	return c->left >= size && memcmp(c->pos, bytes, size) == 0 && cursor_take(c, size, 1);
}

static void find_x86_jumps(const struct elf_section *section, const struct bytes *code, struct jumps *jumps)
{
	for (size_t at = 0; at < code->count; at += 8) {
		struct cursor c = cursor_over(code->items + at, code->count - at);

		skip_bytes(&c, "\xf3\x0f\x1e\xfa"); /* endbr64 */
		skip_bytes(&c, "\xf2");		    /* bnd */
		if (!skip_bytes(&c, "\xff\x25"))    /* jmp *slot(%rip) */
			continue;

		uint64_t slot = (uint64_t)(int32_t)cursor_u32(&c);

		slot += section->header.sh_addr + (code->count - c.left);
		if (!c.bad)
			vec_push(jumps, { slot, { .vaddr = section->header.sh_addr + at, .section = section->name } });
	}
}

static void find_aarch64_jumps(const struct elf_section *section, const struct bytes *code, struct jumps *jumps)
{
	struct cursor c = cursor_over(code->items, code->count);
	uint32_t before = 0, adrp = cursor_u32(&c);

	for (uint64_t vaddr = section->header.sh_addr; c.left >= 4; vaddr += 4) {
		uint32_t ldr = cursor_u32(&c);

		/* The header that calls the dynamic linker has the same pair, after an stp. */
		if (A64_IS_ADRP_X16(adrp) && A64_IS_LDR_X17_X16(ldr) && before != A64_STP_X16_X30) {
			uint64_t pages = ((adrp >> 5) & 0x7ffff) << 2 | ((adrp >> 29) & 3);
			uint64_t page = (vaddr >> 12) + (pages ^ 0x100000) - 0x100000; /* 21 bits, signed */
			uint64_t slot = (page << 12) + ((ldr >> 10) & 0xfff) * UINT64_C(8);

			vec_push(jumps,
				 { slot,
				   { .vaddr = before == A64_BTI_C ? vaddr - 4 : vaddr, .section = section->name } });
		}
		before = adrp;
		adrp = ldr;
	}
}

static const char *symbol_name(Elf *elf, uint32_t table_index, uint32_t index)
{
	Elf_Scn *table = elf_getscn(elf, table_index);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!index || index > INT32_MAX || !gelf_getshdr(table, &header) || header.sh_size > ELF_TABLE_MAX ||
	    !gelf_getsym(elf_section_data(table), (int)index, &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

/* In pieces, because a large library has ten megabytes of relocations and we want a few hundred. */
static void apply_relocations(const struct elf_file *file, const GElf_Shdr *table, struct jumps *jumps)
{
	const uint64_t step = RELOCATIONS_PER_READ * sizeof(Elf64_Rela);
	uint32_t irelative = file->header.e_machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE;
	CLEANUP(bytes_clear) struct bytes piece = { 0 };

	for (uint64_t at = 0; at < table->sh_size; at += step) {
		if (!elf_file_read(file, table->sh_offset + at, MIN(step, table->sh_size - at), &piece))
			return;
		for (struct cursor c = cursor_over(piece.items, piece.count); c.left >= sizeof(Elf64_Rela);) {
			uint64_t slot = cursor_u64(&c);
			uint32_t type = cursor_u32(&c);
			uint32_t symbol = cursor_u32(&c);
			uint64_t addend = cursor_u64(&c);
			size_t above = symbol || type == irelative ? vec_upper_bound(jumps, slot, slot) : 0;

			for (; above && jumps->items[above - 1].slot == slot; above--) {
				struct plt_stub *stub = &jumps->items[above - 1].stub;

				stub->target = symbol_name(file->elf, table->sh_link, symbol);
				stub->resolver = type == irelative ? addend : 0;
			}
		}
	}
}

DEFINE_COMPARE(jump_compare, struct jump, slot)

static bool is_plt(const struct elf_section *section)
{
	const char *name = section->name;

	/* BOLT renames the sections that it leaves behind. */
	if (starts_with(name, ".bolt.org."))
		name += strlen(".bolt.org");
	return elf_section_is_code(section) &&
	       (streq(name, ".plt") || starts_with(name, ".plt.") || streq(name, ".iplt"));
}

void elf_file_walk_plt(const struct elf_file *file, void (*visit)(const struct plt_stub *stub, void *context),
		       void *context)
{
	CLEANUP(jumps_clear) struct jumps jumps = { 0 };
	CLEANUP(bytes_clear) struct bytes code = { 0 };
	uint64_t budget = PLT_SIZE_MAX;

	for (struct elf_section section = { 0 }; elf_next_section(file->elf, &section);) {
		if (!is_plt(&section))
			continue;
		visit(&(struct plt_stub){ .vaddr = section.header.sh_addr, .section = section.name }, context);
		if (file->header.e_ident[EI_CLASS] != ELFCLASS64 || section.header.sh_size > budget ||
		    !elf_file_read(file, section.header.sh_offset, section.header.sh_size, &code))
			continue;
		budget -= code.count;
		if (file->header.e_machine == EM_X86_64)
			find_x86_jumps(&section, &code, &jumps);
		else if (file->header.e_machine == EM_AARCH64)
			find_aarch64_jumps(&section, &code, &jumps);
	}
	vec_sort(&jumps, jump_compare);
	for (struct elf_section section = { 0 }; jumps.count && elf_next_section(file->elf, &section);)
		if (section.header.sh_type == SHT_RELA && section.header.sh_flags & SHF_ALLOC)
			apply_relocations(file, &section.header, &jumps);
	vec_each(jump, &jumps)
		visit(&jump->stub, context);
}
