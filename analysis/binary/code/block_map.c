/* Finding the block map's sections in a binary, and looking functions up. */
#include "analysis/binary/code/block_map_codec.h"
#include "analysis/binary/elf/internal.h"

#define SECTION_TYPE_UNVERSIONED 0x6fff4c08
#define SECTION_TYPE_VERSIONED 0x6fff4c0a

static Elf_Data *section_bytes(const struct elf_section *section)
{
	if (section->header.sh_flags & SHF_COMPRESSED && elf_compress(section->scn, 0, 0) < 0)
		return NULL;
	return elf_getdata(section->scn, NULL);
}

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

		const Elf_Data *data = section.header.sh_size <= ELF_TABLE_MAX ? section_bytes(&section) : NULL;

		if (!data || data->d_size > ELF_TABLE_MAX - total) {
			if (!map->problem)
				map->problem = xstrdup("the block map cannot be read from the file, or is above 1 GiB; "
						       "use an intact, uncompressed copy of the binary");
			break;
		}
		total += data->d_size;
		block_map_decode(map, data->d_buf, data->d_size, format);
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

void block_map_clear(struct block_map *map)
{
	vec_clear(&map->functions);
	vec_clear(&map->ranges);
	vec_clear(&map->blocks);
	vec_clear(&map->calls);
	vec_clear(&map->successors);
	free(TAKE(map->problem));
}

const struct mapped_function *block_map_find(const struct block_map *map, uint64_t vaddr)
{
	size_t after = vec_upper_bound(&map->ranges, vaddr, vaddr);

	if (!after || map->ranges.items[after - 1].vaddr != vaddr)
		return NULL;

	uint64_t function_vaddr = map->ranges.items[after - 1].function_vaddr;

	return &map->functions.items[vec_upper_bound(&map->functions, vaddr, function_vaddr) - 1];
}
