/*
 * Where exceptions enter a function. The sorted index of .eh_frame_hdr leads to its FDE, and that to its call-site
 * table. Only the encodings that GCC, Clang, rustc and BOLT write are read; any other gives no landing pads.
 */
#include <dwarf.h>

#include "analysis/binary/code/recovery.h"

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

static uint64_t search_index(struct program *program, uint64_t index_vaddr, uint64_t function_vaddr)
{
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	struct cursor c = program_data(program, index_vaddr, 12);
	const void *start = cursor_take(&c, 1, 8);

	if (!start || memcmp(start, usual, sizeof(usual)) != 0)
		return 0;
	for (uint64_t low = 0, high = cursor_u32(&c); low < high;) {
		const uint64_t middle = (low + high) / 2;

		c = program_data(program, index_vaddr + 12 + middle * 8, 8);

		const uint64_t vaddr = index_vaddr + (uint64_t)(int32_t)cursor_u32(&c);
		if (vaddr == function_vaddr)
			return index_vaddr + (uint64_t)(int32_t)cursor_u32(&c);
		if (vaddr < function_vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* 0 if the FDE has none. */
static uint64_t find_lsda(struct program *program, uint64_t fde_vaddr)
{
	struct cursor link = program_data(program, fde_vaddr + 4, 4);
	struct reader cie = reader_at(program, fde_vaddr + 4 - cursor_u32(&link), HEADER_BYTES);

	cursor_take(&cie.c, 1, 9); /* length, id and version */
	if (!starts_with(cursor_string(&cie.c), "zPLR"))
		return 0;
	for (int i = 0; i < 4; i++) /* two alignments, the return register and the length of what follows */
		cursor_uleb(&cie.c);
	take_encoded(&cie, cursor_u8(&cie.c)); /* the personality routine */

	const uint8_t lsda_encoding = cursor_u8(&cie.c), code_encoding = cursor_u8(&cie.c);
	struct reader fde = reader_at(program, fde_vaddr + 8, HEADER_BYTES);

	take_encoded(&fde, code_encoding); /* start */
	take_encoded(&fde, code_encoding); /* size */
	cursor_uleb(&fde.c);

	const uint64_t lsda = take_encoded(&fde, lsda_encoding);
	return cie.c.bad || fde.c.bad ? 0 : lsda;
}

/* In a function that Clang has split, a part's table runs on into the header of the next part, which has its base. */
static bool is_at_header(struct reader reader, uint8_t base_encoding, uint64_t base)
{
	cursor_take(&reader.c, -position(&reader) % 4, 1);
	return cursor_u8(&reader.c) == base_encoding && take_encoded(&reader, base_encoding) == base;
}

static void read_call_sites(struct program *program, const struct function *function, uint64_t lsda,
			    struct addresses *out)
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
		if (reader.c.bad || start + length > function->size)
			break;
		if (pad)
			vec_push(out, base + pad);
	}
}

struct addresses landing_pads_read(struct program *program, const struct function *function)
{
	const GElf_Phdr *index = elf_file_find_header(program->file, PT_GNU_EH_FRAME);
	const uint64_t fde = index ? search_index(program, index->p_vaddr, function->vaddr) : 0;
	const uint64_t lsda = fde ? find_lsda(program, fde) : 0;
	struct addresses pads = { 0 };

	if (lsda)
		read_call_sites(program, function, lsda, &pads);
	return pads;
}
