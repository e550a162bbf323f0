/* Opening a binary and pairing it with its debug file. */
#include <elfutils/libdwelf.h>
#include <sys/stat.h>
#include <zlib.h>

#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/compare.h"
#include "common/base/io.h"
#include "common/base/text/text.h"

#define CHECKSUM_BUFFER_SIZE (64 * KIB)

char *elf_read_build_id(Elf *elf)
{
	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &id);

	return size > 0 && size <= MAX_BUILD_ID_BYTES ? text_hex(id, (size_t)size) : xstrdup("");
}

/* A debug file keeps the headers of the code sections and none of their bytes. */
static bool is_debug_file(Elf *elf)
{
	bool hollow = false;

	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);) {
		if (elf_section_is_code(&section))
			return false;
		hollow |= section.header.sh_flags & SHF_EXECINSTR && section.header.sh_type == SHT_NOBITS;
	}
	return hollow;
}

DEFINE_COMPARE_2(segment_compare, struct segment, file_offset, vaddr)

static int damaged(struct error *err, const char *why)
{
	return error_set(err, -EBADMSG, "the ELF file is damaged or cut short (%s); use a complete copy", why);
}

static int read_segments(struct elf_file *file, struct error *err)
{
	uint64_t code_size = 0;
	size_t count;

	if (elf_getphdrnum(file->elf, &count) || !count || count > LAYOUT_SECTIONS_MAX)
		return damaged(err, "no readable program headers");
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;

		if (!gelf_getphdr(file->elf, (int)i, &header))
			return damaged(err, "no readable program headers");
		vec_push(&file->program_headers, header);
		if (header.p_type != PT_LOAD || !(header.p_flags & PF_X) || !header.p_filesz)
			continue;
		/* Segments may share a page, but thousands over the same bytes would take for ever to hash. */
		code_size += header.p_filesz;
		if (!elf_file_holds(file, header.p_offset, header.p_filesz) ||
		    !extent_is_valid(header.p_vaddr, header.p_filesz) || code_size / 4 > file->size)
			return damaged(err, "its code does not fit in it");
		vec_push(&file->segments,
			 { .file_offset = header.p_offset, .vaddr = header.p_vaddr, .size = header.p_filesz });
	}
	vec_sort(&file->segments, segment_compare);
	return 0;
}

static int read_header(struct elf_file *file, struct error *err)
{
	char magic[SELFMAG];
	struct stat status;
	int r = pread_all(file->fd, magic, sizeof(magic), 0);

	if (r == -ENODATA || (r == 0 && memcmp(magic, ELFMAG, SELFMAG) != 0))
		return error_set(err, -ENOEXEC, "not an ELF file; give an executable or a shared library");
	if (r < 0 || fstat(file->fd, &status) < 0)
		return elf_read_failed(r < 0 ? r : -errno, err);
	file->size = (uint64_t)status.st_size;

	elf_version(EV_CURRENT);
	file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	if (!file->elf || !gelf_getehdr(file->elf, &file->header))
		return damaged(err, "no readable header");
	if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_set(err, -ENOTSUP, "the ELF file is big-endian; only little-endian code can be analysed");
	if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
		return error_set(
			err, -EMEDIUMTYPE,
			"the ELF file is an object file or a core dump; give the executable or shared library");
	if (is_debug_file(file->elf))
		return error_set(
			err, -EMEDIUMTYPE,
			"this is a separate debug file, which holds no code; give the binary that it belongs to");
	return 0;
}

int elf_file_open(int fd, struct elf_file **ret, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = xcalloc(1, sizeof(*file));

	file->fd = fd;
	file->debug_fd = file->common_fd = -1;

	int r = read_header(file, err) ?: read_segments(file, err);
	if (r < 0)
		return r;

	const char *link = dwelf_elf_gnu_debuglink(file->elf, &file->debuglink_crc);

	/* A privileged caller joins this to a directory, so it must be a plain file name. */
	file->debuglink = xstrdup(link && !strchr(link, '/') ? link : "");
	file->build_id = elf_read_build_id(file->elf);
	elf_file_unpack_tables(file, file->fd, file->elf);
	*ret = TAKE(file);
	return 0;
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	code_hash_free(file->code_hash);
	if (file->go)
		file->free_go(file->go);
	elf_end(file->mini);
	elf_end(file->common);
	elf_end(file->debug);
	elf_end(file->elf);
	closep(&file->common_fd);
	closep(&file->debug_fd);
	closep(&file->fd);
	bytes_clear(&file->mini_image);
	vec_each(contents, &file->unpacked)
		free(*contents);
	vec_clear(&file->unpacked);
	vec_clear(&file->program_headers);
	vec_clear(&file->segments);
	free(file->build_id);
	free(file->debuglink);
	free(file->found_at);
	free(file->split_path);
	free(file);
}

const char *elf_file_build_id(const struct elf_file *file)
{
	return file->build_id;
}

const char *elf_file_debuglink(const struct elf_file *file)
{
	return file->debuglink;
}

bool elf_has_dwarf(Elf *elf)
{
	return elf_find_section(elf, ".debug_info", NULL) || elf_find_section(elf, ".zdebug_info", NULL);
}

bool elf_file_has_symtab(const struct elf_file *file)
{
	return elf_find_section(file->elf, ".symtab", NULL);
}

bool elf_file_wants_debug(const struct elf_file *file)
{
	return !file->debug && (*file->build_id || *file->debuglink) &&
	       !(elf_file_has_symtab(file) && elf_has_dwarf(file->elf));
}

static bool checksum_is(int fd, uint32_t expected)
{
	CLEANUP(freep) uint8_t *buffer = xcalloc(1, CHECKSUM_BUFFER_SIZE);
	uLong crc = 0;

	for (off_t offset = 0;;) {
		ssize_t size = TEMP_FAILURE_RETRY(pread(fd, buffer, CHECKSUM_BUFFER_SIZE, offset));

		if (size <= 0)
			return size == 0 && crc == expected;
		crc = crc32(crc, buffer, (uInt)size);
		offset += size;
	}
}

static uint64_t symtab_size(Elf *elf)
{
	struct elf_section section;

	return elf_find_section(elf, ".symtab", &section) ? section.header.sh_size : 0;
}

bool elf_file_offer_debug(struct elf_file *file, int fd)
{
	CLEANUP(closep) int debug_fd = fd;
	CLEANUP(elf_endp) Elf *debug = file->debug ? NULL : elf_begin(debug_fd, ELF_C_READ, NULL);
	GElf_Ehdr header;

	/* Another stripped copy has the right build-id too, and would keep the real debug file out. */
	if (!debug || !gelf_getehdr(debug, &header) || header.e_machine != file->header.e_machine ||
	    !(elf_has_dwarf(debug) || symtab_size(debug) > symtab_size(file->elf)))
		return false;

	CLEANUP(freep) char *build_id = elf_read_build_id(debug);

	if (!streq(build_id, file->build_id))
		return false;
	if (!*build_id && !(*file->debuglink && checksum_is(debug_fd, file->debuglink_crc)))
		return false;
	elf_file_unpack_tables(file, debug_fd, debug);
	file->debug = TAKE(debug);
	file->debug_fd = TAKE_FD(debug_fd);
	return true;
}

void elf_file_set_split_source(struct elf_file *file, split_source *ask, void *provider, const char *binary_path)
{
	free(file->split_path);
	file->ask_split = ask;
	file->split_provider = provider;
	file->split_path = xstrdup(binary_path);
}
