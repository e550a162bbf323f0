/* Pairing DWARF with the common file to which dwz has moved what several binaries share. */
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/text/text.h"

void common_link_clear(struct common_link *link)
{
	free(TAKE(link->name));
	free(TAKE(link->id));
}

/* Both ends of DWARF 5's form of the link have this section. The id is a checksum in it. */
static struct common_link read_supplement(int fd, Elf *elf, bool of_common_file)
{
	CLEANUP(bytes_clear) struct bytes section = { 0 };

	if (!elf_append_sections(fd, elf, ".debug_sup", &section))
		return (struct common_link){ 0 };

	struct cursor c = cursor_over(section.items, section.count);

	cursor_u16(&c); /* the version */

	const bool is_common_file = cursor_u8(&c);
	const char *name = cursor_string(&c);
	const uint64_t size = cursor_uleb(&c);
	const void *id = cursor_take(&c, size, 1);
	const bool is_sound = id && size <= MAX_BUILD_ID_BYTES && is_common_file == of_common_file;

	return (struct common_link){ xstrndup(name, PATH_MAX), text_hex(id, is_sound ? size : 0) };
}

struct common_link common_link_read(int fd, Elf *elf)
{
	CLEANUP(bytes_clear) struct bytes section = { 0 };

	if (!elf_append_sections(fd, elf, ".gnu_debugaltlink", &section))
		return read_supplement(fd, elf, false);

	struct cursor c = cursor_over(section.items, section.count);
	const char *name = cursor_string(&c);

	return (struct common_link){ xstrndup(name, PATH_MAX),
				     text_hex(c.pos, !c.bad && c.left <= MAX_BUILD_ID_BYTES ? c.left : 0) };
}

struct common_link elf_file_wanted_common(const struct elf_file *file)
{
	if (file->common)
		return (struct common_link){ 0 };
	return elf_has_dwarf(file->elf) ? common_link_read(file->fd, file->elf)
					: common_link_read(file->debug_fd, file->debug);
}

bool elf_is_common_file(int fd, Elf *elf, const char *id)
{
	CLEANUP(common_link_clear) struct common_link own = read_supplement(fd, elf, true);
	CLEANUP(freep) char *build_id = elf_read_build_id(elf);

	return *id && (streq(build_id, id) || (own.id && streq(own.id, id)));
}

bool elf_file_offer_common(struct elf_file *file, int fd)
{
	CLEANUP(closep) int common_fd = fd;
	CLEANUP(common_link_clear) struct common_link link = elf_file_wanted_common(file);
	CLEANUP(elf_endp) Elf *common = link.id ? elf_begin(common_fd, ELF_C_READ, NULL) : NULL;

	if (!common || !elf_is_common_file(common_fd, common, link.id))
		return false;
	file->common = TAKE(common);
	file->common_fd = TAKE_FD(common_fd);
	return true;
}
