#include "analysis/binary/code/block_map/read.h"

#include "analysis/binary/code/block_map/codec.h"
#include "analysis/binary/elf/internal.h"

#define SECTION_TYPE_UNVERSIONED 0x6fff4c08
#define SECTION_TYPE_VERSIONED 0x6fff4c0a

/* False if this file has no map. */
static bool read_sections(Elf *elf, struct block_map *map)
{
	uint64_t total = 0; /* its bound also keeps every index within 32 bits */

	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);) {
		const struct block_map_format format = {
			.unversioned = section.header.sh_type == SECTION_TYPE_UNVERSIONED,
			.address_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8,
		};

		if ((!format.unversioned && section.header.sh_type != SECTION_TYPE_VERSIONED) ||
		    !section.header.sh_size)
			continue;

		const struct cursor data =
			section.header.sh_size <= ELF_TABLE_MAX ? elf_section_contents(&section) : cursor_over(NULL, 0);

		if (!data.pos || data.left > ELF_TABLE_MAX - total) {
			if (!map->problem)
				map->problem = xstrdup("the block map cannot be read from the file, or is above 1 GiB; "
						       "use an intact, uncompressed copy of the binary");
			break;
		}
		total += data.left;
		block_map_decode(map, data.pos, data.left, format);
	}
	return total || map->problem;
}

void block_map_read(struct elf_file *file, struct block_map *ret)
{
	*ret = (struct block_map){ 0 };
	if (!read_sections(file->elf, ret))
		read_sections(file->debug, ret);
	block_map_sort(ret);
}
