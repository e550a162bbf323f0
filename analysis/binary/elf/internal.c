#include "analysis/binary/elf/internal.h"

bool elf_next_section(Elf *elf, struct elf_section *section)
{
	size_t names;

	while (elf && (section->scn = elf_nextscn(elf, section->scn))) {
		if (!gelf_getshdr(section->scn, &section->header))
			return false;
		section->name = elf_getshdrstrndx(elf, &names) ? "" : elf_strptr(elf, names, section->header.sh_name) ?: "";
		if (section->header.sh_type != SHT_NULL)
			return true;
	}
	return false;
}

bool elf_find_section(Elf *elf, const char *name, struct elf_section *ret)
{
	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);) {
		if (section.header.sh_type != SHT_NOBITS && section.header.sh_size && streq(section.name, name)) {
			if (ret)
				*ret = section;
			return true;
		}
	}
	return false;
}

Elf_Data *elf_section_data(Elf_Scn *scn)
{
	errno = 0;

	Elf_Data *data = elf_getdata(scn, NULL);

	if (!data && errno == ENOMEM)
		out_of_memory();
	return data;
}

struct cursor elf_section_contents(const struct elf_section *section)
{
	const Elf_Data *data = section->header.sh_flags & SHF_COMPRESSED ? NULL : elf_section_data(section->scn);

	return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

bool elf_file_holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, uint64_t size, struct bytes *out)
{
	out->count = 0;
	if (size > ELF_TABLE_MAX || !elf_file_holds(file, offset, size))
		return false;
	vec_reserve(out, size);
	memory_prefault(out->items, size);
	if (pread_all(file->fd, out->items, size, offset) < 0)
		return false;
	out->count = size;
	return true;
}

bool elf_file_locate(const struct elf_file *file, uint64_t vaddr, uint64_t *ret_offset, uint64_t *ret_left)
{
	vec_each(header, &file->program_headers) {
		uint64_t into = vaddr - header->p_vaddr;

		if (header->p_type == PT_LOAD && into < header->p_filesz) {
			*ret_offset = header->p_offset + into;
			*ret_left = header->p_filesz - into;
			return true;
		}
	}
	return false;
}

struct cursor elf_file_load(const struct elf_file *file, uint64_t vaddr, uint64_t size, struct bytes *out)
{
	uint64_t offset, left;

	out->count = 0;
	if (size && elf_file_locate(file, vaddr, &offset, &left))
		elf_file_read(file, offset, MIN(MIN(size, left), ELF_TABLE_MAX), out);
	return cursor_over(out->items, out->count);
}

GElf_Shdr elf_file_read_section(const struct elf_file *file, const char *name, struct bytes *out)
{
	struct elf_section section = { 0 };

	out->count = 0;
	if (elf_find_section(file->elf, name, &section))
		elf_file_read(file, section.header.sh_offset, section.header.sh_size, out);
	return section.header;
}

const GElf_Phdr *elf_file_find_header(const struct elf_file *file, uint32_t type)
{
	vec_each(header, &file->program_headers)
		if (header->p_type == type)
			return header;
	return NULL;
}

struct cursor elf_file_read_ahead(const struct elf_file *file, struct read_ahead *buffer, uint64_t vaddr, size_t wanted,
				  size_t ahead)
{
	uint64_t into = vaddr - buffer->vaddr;

	if (into >= buffer->bytes.count || buffer->bytes.count - into < wanted) {
		if (!elf_file_load(file, vaddr, MAX(wanted, ahead), &buffer->bytes).left)
			return (struct cursor){ .bad = true };
		buffer->vaddr = vaddr;
		into = 0;
	}
	return cursor_over(buffer->bytes.items + into, buffer->bytes.count - into);
}

int elf_read_failed(int code, struct error *err)
{
	if (code == -ENODATA)
		return error_set(err, code, "the binary was cut short while it was read; try again once it is whole");
	return error_set(err, code, "cannot read the binary: %m");
}

int elf_file_check_whole(const struct elf_file *file, struct error *err)
{
	uint8_t last;
	int r = pread_all(file->fd, &last, 1, file->size - 1);

	return r < 0 ? elf_read_failed(r, err) : 0;
}
