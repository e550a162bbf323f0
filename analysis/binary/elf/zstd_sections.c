/* Debug sections that zstd compressed. */
#include <zstd.h>

#include "analysis/binary/elf/internal.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define UNPACKED_MAX (4 * (uint64_t)GIB)

static void replace_contents(Elf_Data *data, void *contents, size_t size)
{
	data->d_buf = contents;
	data->d_size = size;
	data->d_type = ELF_T_BYTE;
}

/* A section that cannot be unpacked stays as it is, and libdw then does without it. */
static void unpack(struct elf_file *file, Elf *elf, struct elf_section *section)
{
	const size_t head = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
	GElf_Chdr packing;

	if (!gelf_getchdr(section->scn, &packing) || packing.ch_type != COMPRESSED_BY_ZSTD || !packing.ch_size ||
	    packing.ch_size > UNPACKED_MAX)
		return;

	/* Versions of libdw differ in which of the two they ask for. */
	Elf_Data *raw = elf_rawdata(section->scn, NULL), *data = elf_getdata(section->scn, NULL);
	/* The size is the file's claim, so a refusal is no reason to stop. */
	CLEANUP(freep) void *contents = malloc(packing.ch_size);

	if (!raw || !data || !contents || raw->d_size < head ||
	    ZSTD_decompress(contents, packing.ch_size, (const uint8_t *)raw->d_buf + head, raw->d_size - head) !=
		    packing.ch_size)
		return;
	section->header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	if (!gelf_update_shdr(section->scn, &section->header))
		return;
	replace_contents(raw, contents, packing.ch_size);
	replace_contents(data, contents, packing.ch_size);
	vec_push(&file->unpacked, TAKE(contents));
}

void elf_file_unpack_zstd(struct elf_file *file, Elf *elf)
{
	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);)
		if (section.header.sh_flags & SHF_COMPRESSED && starts_with(section.name, ".debug_"))
			unpack(file, elf, &section);
}
