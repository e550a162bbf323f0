/*
 * The functions that a binary's data points to, and the code that the loader writes to. It goes by program headers, as
 * the loader does, so it needs no sections. For little-endian 64-bit files only.
 */
#include "analysis/binary/elf/internal.h"
#include "analysis/binary/survey/internal.h"
#include "common/base/compare.h"
#include "common/base/cursor.h"

#define WORD sizeof(uint64_t)
#define CHUNK_BYTES (64 * KIB)
/* Older C libraries do not define these. */
#define TAG_RELR_SIZE 35
#define TAG_RELR 36

struct pointer_scan {
	struct surveying *s;
	uint64_t tags[TAG_RELR + 1]; /* of the dynamic section; 0 where missing */
	bool is_pie;
	struct bytes symbols; /* from the first dynamic symbol to the end of their segment */
	struct read_ahead read;
};

static void pointer_scan_clear(struct pointer_scan *scan)
{
	bytes_clear(&scan->symbols);
	bytes_clear(&scan->read.bytes);
}

static uint64_t word_at(struct pointer_scan *scan, uint64_t vaddr)
{
	struct cursor c = elf_file_read_ahead(scan->s->file, &scan->read, vaddr, WORD, 4 * KIB);

	return cursor_u64(&c);
}

static void note_pointer(struct surveying *s, uint64_t vaddr, uint64_t target, uint8_t flags)
{
	uint64_t offset, left;

	survey_flag_start(&s->survey, target, flags);
	if (target && elf_file_locate(s->file, target, &offset, &left))
		vec_push(&s->pointers, { vaddr, target });
}

static void read_tags(struct pointer_scan *scan)
{
	const GElf_Phdr *header = elf_file_find_header(scan->s->file, PT_DYNAMIC);
	CLEANUP(bytes_clear) struct bytes table = { 0 };
	struct cursor c = { 0 };

	if (header)
		c = elf_file_load(scan->s->file, header->p_vaddr, header->p_filesz, &table);
	for (uint64_t tag; (tag = cursor_u64(&c)) != DT_NULL;) {
		const uint64_t value = cursor_u64(&c);

		if (tag < ARRAY_SIZE(scan->tags))
			scan->tags[tag] = value;
		scan->is_pie |= tag == DT_DEBUG || (tag == DT_FLAGS_1 && value & DF_1_PIE);
	}
}

/* Zeroes, as for an undefined one, if the table is too short. */
static Elf64_Sym symbol_at(const struct pointer_scan *scan, uint64_t index)
{
	Elf64_Sym symbol = { 0 };

	if (index < scan->symbols.count / sizeof(symbol))
		memcpy(&symbol, scan->symbols.items + index * sizeof(symbol), sizeof(symbol));
	return symbol;
}

static bool is_fentry(const struct pointer_scan *scan, const Elf64_Sym *symbol)
{
	CLEANUP(bytes_clear) struct bytes name = { 0 };

	elf_file_load(scan->s->file, scan->tags[DT_STRTAB] + symbol->st_name, sizeof(FENTRY), &name);
	return name.count == sizeof(FENTRY) && memcmp(name.items, FENTRY, sizeof(FENTRY)) == 0;
}

static uint64_t relocation_size(uint64_t info)
{
	switch (ELF64_R_TYPE(info)) {
	case R_X86_64_NONE:
		return 0;
	case R_X86_64_32:
	case R_X86_64_PC32:
	case R_X86_64_SIZE32:
		return sizeof(uint32_t);
	case R_X86_64_TLSDESC:
	case R_AARCH64_TLSDESC:
		return 2 * WORD;
	default:
		return WORD;
	}
}

static void note_relocated(struct surveying *s, uint64_t vaddr, uint64_t size)
{
	vec_each(segment, &s->file->segments) {
		if (size && vaddr + size > segment->vaddr && vaddr < segment->vaddr + segment->size) {
			vec_push(&s->survey.changes.relocated, { vaddr, size });
			return;
		}
	}
}

DEFINE_COMPARE(compare_relocated, struct relocated_bytes, vaddr)

/* Linkers make these on request only, and musl's loader applies them. */
static void read_relocations_without_addends(struct surveying *s, uint64_t vaddr, uint64_t size)
{
	CLEANUP(bytes_clear) struct bytes table = { 0 };

	for (struct cursor c = elf_file_load(s->file, vaddr, size, &table); c.left >= sizeof(Elf64_Rel);) {
		const uint64_t where = cursor_u64(&c);

		note_relocated(s, where, relocation_size(cursor_u64(&c)));
	}
}

static void read_relocations(struct pointer_scan *scan, uint64_t vaddr, uint64_t size)
{
	struct surveying *s = scan->s;
	CLEANUP(bytes_clear) struct bytes table = { 0 };

	for (struct cursor c = elf_file_load(s->file, vaddr, size, &table); c.left >= sizeof(Elf64_Rela);) {
		const uint64_t where = cursor_u64(&c), info = cursor_u64(&c), addend = cursor_u64(&c);
		const Elf64_Sym symbol = symbol_at(scan, ELF64_R_SYM(info));
		const uint64_t target = (symbol.st_shndx == SHN_UNDEF ? 0 : symbol.st_value) + addend;

		note_relocated(s, where, relocation_size(info));
		if (ELF64_R_TYPE(info) == R_X86_64_GLOB_DAT && is_fentry(scan, &symbol))
			s->survey.changes.fentry_slot = where;
		switch (ELF64_R_TYPE(info)) {
		case R_X86_64_JUMP_SLOT:
		case R_AARCH64_JUMP_SLOT:
			survey_flag_start(&s->survey, target, SURVEYED_CALLED);
			break;
		case R_X86_64_IRELATIVE:
		case R_AARCH64_IRELATIVE:
			note_pointer(s, where, target, SURVEYED_ADDRESS_TAKEN | SURVEYED_RESOLVER);
			break;
		case R_X86_64_RELATIVE:
		case R_X86_64_64:
		case R_X86_64_GLOB_DAT:
		case R_AARCH64_RELATIVE:
		case R_AARCH64_ABS64:
		case R_AARCH64_GLOB_DAT:
			note_pointer(s, where, target, SURVEYED_ADDRESS_TAKEN);
			break;
		default:
			break;
		}
	}
}

/* An even entry is the address of a pointer. An odd one has a bit for each of the 63 words that come next. */
static void read_packed_relocations(struct pointer_scan *scan)
{
	CLEANUP(bytes_clear) struct bytes table = { 0 };
	struct cursor c = elf_file_load(scan->s->file, scan->tags[TAG_RELR], scan->tags[TAG_RELR_SIZE], &table);

	for (uint64_t next = 0; c.left >= WORD;) {
		const uint64_t entry = cursor_u64(&c), first = entry & 1 ? next : entry;

		for (uint64_t bits = entry & 1 ? entry >> 1 : 1; bits; bits &= bits - 1) {
			const uint64_t where = first + WORD * (unsigned)__builtin_ctzll(bits);

			note_relocated(scan->s, where, WORD);
			note_pointer(scan->s, where, word_at(scan, where), SURVEYED_ADDRESS_TAKEN);
		}
		next = first + WORD * (entry & 1 ? 63 : 1);
	}
}

static void scan_words(struct surveying *s, uint64_t vaddr, uint64_t size)
{
	CLEANUP(bytes_clear) struct bytes chunk = { 0 };

	for (uint64_t done = -vaddr % WORD; done < size; done += CHUNK_BYTES) {
		struct cursor c = elf_file_load(s->file, vaddr + done, MIN(size - done, CHUNK_BYTES), &chunk);

		if (!c.left)
			break;
		for (uint64_t at = vaddr + done; c.left >= WORD; at += WORD)
			note_pointer(s, at, cursor_u64(&c), SURVEYED_ADDRESS_TAKEN);
	}
}

/* An executable at a fixed address has no relocations for its pointers, so any word of its data may be one. */
static void scan_fixed_data(struct surveying *s)
{
	for (struct elf_section section = { 0 }; elf_next_section(s->file->elf, &section);) {
		const GElf_Shdr *header = &section.header;

		if (header->sh_flags & SHF_ALLOC && !elf_section_is_code(&section) && header->sh_type != SHT_NOBITS &&
		    header->sh_type != SHT_DYNSYM && !starts_with(section.name, ".eh_frame"))
			scan_words(s, header->sh_addr, header->sh_size);
	}
	if (s->layout->sections.count)
		return;
	vec_each(header, &s->file->program_headers)
		if (header->p_type == PT_LOAD && !(header->p_flags & PF_X))
			scan_words(s, header->p_vaddr, header->p_filesz);
}

void surveying_read_start_up(struct surveying *s)
{
	CLEANUP(pointer_scan_clear) struct pointer_scan scan = { .s = s };
	CLEANUP(bytes_clear) struct bytes table = { 0 };
	const uint64_t *tags = scan.tags;

	read_tags(&scan);
	/* Some libraries can be run too, but their entry point says nothing of their being loaded. */
	vec_push(&s->start_up, s->file->header.e_type == ET_EXEC || scan.is_pie ? s->file->header.e_entry : 0);
	vec_push(&s->start_up, tags[DT_INIT]);
	if (tags[DT_INIT_ARRAYSZ] < WORD)
		return;

	uint64_t first = word_at(&scan, tags[DT_INIT_ARRAY]);

	for (struct cursor c = elf_file_load(s->file, tags[DT_RELA], tags[DT_RELASZ], &table);
	     c.left >= sizeof(Elf64_Rela);) {
		const uint64_t where = cursor_u64(&c), info = cursor_u64(&c), addend = cursor_u64(&c);

		/* One that goes by a symbol may end up in another file. */
		if (where == tags[DT_INIT_ARRAY])
			first = ELF64_R_SYM(info) ? 0 : addend;
	}
	vec_push(&s->start_up, first);
}

void surveying_read_pointers(struct surveying *s)
{
	CLEANUP(pointer_scan_clear) struct pointer_scan scan = { .s = s };
	const uint64_t *tags = scan.tags;

	read_tags(&scan);
	note_pointer(s, UINT64_MAX, tags[DT_FINI], SURVEYED_ADDRESS_TAKEN);

	/* Nothing gives the length of the symbol table, but linkers put the strings after it. */
	if (tags[DT_SYMTAB])
		elf_file_load(s->file, tags[DT_SYMTAB], tags[DT_STRTAB] - tags[DT_SYMTAB], &scan.symbols);
	read_relocations(&scan, tags[DT_RELA], tags[DT_RELASZ]);
	read_relocations_without_addends(s, tags[DT_REL], tags[DT_RELSZ]);
	if (tags[DT_PLTREL] == DT_REL)
		read_relocations_without_addends(s, tags[DT_JMPREL], tags[DT_PLTRELSZ]);
	else
		read_relocations(&scan, tags[DT_JMPREL], tags[DT_PLTRELSZ]);
	read_packed_relocations(&scan);
	vec_sort(&s->survey.changes.relocated, compare_relocated);
	if (s->file->header.e_type == ET_EXEC)
		scan_fixed_data(s);
}
