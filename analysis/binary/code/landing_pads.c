/*
 * Where exceptions enter a function. Its FDE in .eh_frame leads to its call-site table.
 * Only the encodings that GCC, Clang, rustc and BOLT write are read; any other gives no landing pads.
 */
#include <dwarf.h>

#include "analysis/binary/code/recovery.h"
#include "common/base/compare.h"

#define HEADER_BYTES 64 /* more than the part of a CIE, FDE or LSDA that is read */
#define CALL_SITE_BYTES_PER_CODE_BYTE 16

/* Data with its link-time address. */
struct reader {
	struct cursor c;
	uint64_t end_vaddr;
};

static struct reader reader_at(struct program *program, uint64_t vaddr, size_t size)
{
	const struct cursor c = program_data(program, vaddr, size);

	return (struct reader){ c, vaddr + c.left };
}

static uint64_t position(const struct reader *reader)
{
	return reader->end_vaddr - reader->c.left;
}

static uint64_t take_encoded(struct reader *reader, uint8_t encoding)
{
	const uint64_t origin = (encoding & 0x70) == DW_EH_PE_pcrel ? position(reader) : 0;
	const uint8_t format = encoding & 0x07;
	uint64_t value = 0;

	if (format == DW_EH_PE_uleb128)
		value = cursor_uleb(&reader->c);
	else if (format == DW_EH_PE_udata4 && encoding & DW_EH_PE_signed)
		value = (uint64_t)(int32_t)cursor_u32(&reader->c);
	else if (format == DW_EH_PE_udata4 || format == DW_EH_PE_udata8 || format == DW_EH_PE_absptr)
		value = cursor_uint(&reader->c, format == DW_EH_PE_udata4 ? 4 : 8);
	else
		reader->c.bad = true;
	return value ? origin + value : 0;
}

/* Zeroes if the FDE has none. */
static struct exception_table find_table(struct program *program, uint64_t fde_vaddr)
{
	struct cursor link = program_data(program, fde_vaddr + 4, 4);
	const uint64_t cie_vaddr = fde_vaddr + 4 - cursor_u32(&link);
	const struct cursor head =
		elf_file_read_ahead(program->file, &program->cache.cie, cie_vaddr, HEADER_BYTES, HEADER_BYTES);
	struct reader cie = { head, cie_vaddr + head.left };

	cursor_take(&cie.c, 1, 9); /* length, id and version */
	if (!starts_with(cursor_string(&cie.c), "zPLR"))
		return (struct exception_table){ 0 };
	for (int i = 0; i < 4; i++) /* two alignments, the return register and the length of what follows */
		cursor_uleb(&cie.c);
	take_encoded(&cie, cursor_u8(&cie.c)); /* the personality routine */

	const uint8_t lsda_encoding = cursor_u8(&cie.c), code_encoding = cursor_u8(&cie.c);
	struct reader fde = reader_at(program, fde_vaddr + 8, HEADER_BYTES);

	const uint64_t start = take_encoded(&fde, code_encoding);

	take_encoded(&fde, code_encoding); /* size */
	cursor_uleb(&fde.c);

	const uint64_t lsda = take_encoded(&fde, lsda_encoding);
	return (struct exception_table){ start, cie.c.bad || fde.c.bad ? 0 : lsda };
}

/* In a function that Clang has split, a part's table runs on into the header of the next part, which has its base. */
static bool is_at_header(struct reader reader, uint8_t base_encoding, uint64_t base)
{
	cursor_take(&reader.c, -position(&reader) % 4, 1);
	return cursor_u8(&reader.c) == base_encoding && take_encoded(&reader, base_encoding) == base;
}

static void read_call_sites(struct program *program, const struct function *function, uint64_t lsda,
			    struct call_sites *out)
{
	struct reader reader = reader_at(program, lsda, HEADER_BYTES);
	const uint8_t base_encoding = cursor_u8(&reader.c);
	const uint64_t base = base_encoding == DW_EH_PE_omit ? function->vaddr : take_encoded(&reader, base_encoding);

	if (cursor_u8(&reader.c) != DW_EH_PE_omit)
		cursor_uleb(&reader.c); /* where the types are */

	const uint8_t encoding = cursor_u8(&reader.c);
	const uint64_t size = cursor_uleb(&reader.c);
	if (reader.c.bad)
		return;
	reader = reader_at(program, position(&reader),
			   MIN(size, (uint64_t)function->size * CALL_SITE_BYTES_PER_CODE_BYTE));
	while (reader.c.left && !is_at_header(reader, base_encoding, base)) {
		const uint64_t start = take_encoded(&reader, encoding), length = take_encoded(&reader, encoding);
		const uint64_t pad = take_encoded(&reader, encoding);

		cursor_uleb(&reader.c); /* action */
		if (reader.c.bad || start > function->size || length > function->size - start)
			break;
		if (pad)
			vec_push(out, { function->vaddr + start, length, base + pad });
	}
}

DEFINE_COMPARE(compare_tables, struct exception_table, vaddr)

/* A static program may have no index, and a file without sections has nothing else that leads to the entries. */
static uint64_t find_entries(struct program *program, uint64_t *ret_end)
{
	const GElf_Phdr *index = elf_file_find_header(program->file, PT_GNU_EH_FRAME);
	struct elf_section section;

	*ret_end = UINT64_MAX;
	if (elf_find_section(program->file->elf, ".eh_frame", &section)) {
		*ret_end = section.header.sh_addr + section.header.sh_size;
		return section.header.sh_addr;
	}
	if (!index)
		return 0;

	struct reader reader = reader_at(program, index->p_vaddr, HEADER_BYTES);

	return take_encoded(&reader, (uint8_t)(cursor_u32(&reader.c) >> 8));
}

static void list_tables(struct program *program)
{
	for (uint64_t end, at = find_entries(program, &end); at && at < end;) {
		struct cursor c = program_data(program, at, 8);
		const uint64_t next = at + 4 + cursor_u32(&c);
		const bool is_fde = cursor_u32(&c);

		if (c.bad || next <= at + 4)
			break;

		const struct exception_table table = is_fde ? find_table(program, at) : (struct exception_table){ 0 };
		if (table.lsda)
			vec_push(&program->cache.exception_tables, table);
		at = next;
	}
	vec_sort(&program->cache.exception_tables, compare_tables);
	program->cache.has_exception_tables = true;
}

struct call_sites landing_pads_read(struct program *program, const struct function *function)
{
	struct call_sites sites = { 0 };

	if (!program->cache.has_exception_tables)
		list_tables(program);

	const struct exception_table *table = sorted_find(&program->cache.exception_tables, vaddr, function->vaddr);
	if (table)
		read_call_sites(program, function, table->lsda, &sites);
	return sites;
}
