#include "analysis/binary/dwarf/image.h"

void dwarf_image_clear(struct dwarf_image *image)
{
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	bytes_clear(&image->bytes);
	vec_clear(&image->sections);
	*image = (struct dwarf_image){ 0 };
}

struct bytes *dwarf_image_add(struct dwarf_image *image, const char *name)
{
	if (image->sections.count)
		vec_last(&image->sections)->size = image->bytes.count - vec_last(&image->sections)->offset;
	else
		bytes_append(&image->bytes, &(Elf64_Ehdr){ 0 }, sizeof(Elf64_Ehdr));
	vec_push(&image->sections, { name, image->bytes.count });
	return &image->bytes;
}

/* The names follow the sections in the order of their headers, and the last header ends in a NUL. */
static void write_headers(struct dwarf_image *image)
{
	struct bytes *out = dwarf_image_add(image, ".shstrtab");
	Elf64_Word name = 1;

	vec_push(out, 0);
	vec_each(section, &image->sections)
		bytes_append(out, section->name, strlen(section->name) + 1);
	vec_last(&image->sections)->size = out->count - vec_last(&image->sections)->offset;
	while (out->count % _Alignof(Elf64_Shdr))
		vec_push(out, 0);

	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_REL,
		.e_version = EV_CURRENT,
		.e_shoff = out->count,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = (Elf64_Half)(image->sections.count + 1),
		.e_shstrndx = (Elf64_Half)image->sections.count,
	};

	memcpy(out->items, &header, sizeof(header));
	bytes_append(out, &(Elf64_Shdr){ 0 }, sizeof(Elf64_Shdr));
	vec_each(section, &image->sections) {
		const Elf64_Shdr entry = { .sh_name = name,
					   .sh_type = section == vec_last(&image->sections) ? SHT_STRTAB : SHT_PROGBITS,
					   .sh_offset = section->offset,
					   .sh_size = section->size };

		bytes_append(out, &entry, sizeof(entry));
		name += (Elf64_Word)strlen(section->name) + 1;
	}
}

/* To Clang, the attribute that libdw asks for makes another type than C11's keyword does. */
static __attribute__((noreturn)) void give_up(void)
{
	out_of_memory();
}

bool dwarf_image_open(struct dwarf_image *image)
{
	/* Room for the headers is made exactly, since doubling a large image could pass the memory limit. */
	image->bytes.capacity = image->bytes.count + 4 * KIB;
	image->bytes.items = xreallocarray(image->bytes.items, image->bytes.capacity, 1);
	write_headers(image);
	errno = 0;
	image->elf = elf_memory((char *)image->bytes.items, image->bytes.count);
	image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
	if (image->dwarf)
		dwarf_new_oom_handler(image->dwarf, give_up);
	else if (errno == ENOMEM)
		out_of_memory();
	return image->dwarf;
}

struct cursor dwarf_image_section(const struct dwarf_image *image, const char *name, uint64_t offset)
{
	vec_each(section, &image->sections)
		if (streq(section->name, name) && offset < section->size)
			return cursor_over(image->bytes.items + section->offset + offset, section->size - offset);
	return (struct cursor){ .bad = true };
}
