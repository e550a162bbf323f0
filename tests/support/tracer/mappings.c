#include "mappings.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAGE 4096
#define ROUND_UP(value, to) (((value) + (to)-1) / (to) * (to))

/* Fills in the file behind a host address, and gives the address's offset in it. */
static bool find_file(uint64_t host_address, struct mapping *mapping, uint64_t *ret_offset)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[sizeof(mapping->path) + 128];
	uint64_t start, end, offset;
	bool found = false;

	if (!maps)
		die("/proc/self/maps");
	while (!found && fgets(line, sizeof(line), maps))
		found = sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %4095[^\n]", &start,
			       &end, &offset, &mapping->major, &mapping->minor, &mapping->inode, mapping->path) == 7 &&
			host_address >= start && host_address < end;
	fclose(maps);
	if (found)
		*ret_offset = host_address - start + offset;
	return found;
}

static void read_build_id(int fd, const Elf64_Phdr *notes, struct mapping *mapping)
{
	struct {
		Elf64_Nhdr header;
		char name[4];
		uint8_t id[sizeof(mapping->build_id)];
	} note;

	for (uint64_t at = 0; at < notes->p_filesz && pread(fd, &note, sizeof(note), notes->p_offset + at) > 0;
	     at += sizeof(note.header) + ROUND_UP(note.header.n_namesz, 4) + ROUND_UP(note.header.n_descsz, 4)) {
		if (note.header.n_type != NT_GNU_BUILD_ID || memcmp(note.name, "GNU", 4))
			continue;
		mapping->build_id_size =
			note.header.n_descsz < sizeof(note.id) ? note.header.n_descsz : sizeof(note.id);
		memcpy(mapping->build_id, note.id, mapping->build_id_size);
	}
}

/* QEMU maps code without execute permission, so the host's mapping runs on into the read-only data around it. */
static void read_segment(uint64_t address, uint64_t offset, struct mapping *mapping)
{
	int fd = open(mapping->path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr elf;
	Elf64_Phdr segment;

	if (fd < 0)
		return;
	if (pread(fd, &elf, sizeof(elf), 0) != sizeof(elf) || memcmp(elf.e_ident, ELFMAG, SELFMAG))
		elf.e_phnum = 0;
	for (size_t i = 0; i < elf.e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment), elf.e_phoff + i * sizeof(segment)) != sizeof(segment))
			die(mapping->path);
		if (segment.p_type == PT_NOTE)
			read_build_id(fd, &segment, mapping);
		if (segment.p_type != PT_LOAD || offset - segment.p_offset >= segment.p_filesz)
			continue;
		mapping->bias = address - (offset - segment.p_offset + segment.p_vaddr);
		mapping->start = (segment.p_vaddr + mapping->bias) / PAGE * PAGE;
		mapping->size = ROUND_UP(segment.p_vaddr + mapping->bias + segment.p_filesz, PAGE) - mapping->start;
		mapping->file_offset = segment.p_offset / PAGE * PAGE;
	}
	close(fd);
}

struct mapping *mapping_find(uint64_t address, uint64_t host_address)
{
	struct mapping *mapping = calloc(1, sizeof(*mapping));
	uint64_t offset;

	if (!mapping)
		die("calloc");
	if (find_file(host_address, mapping, &offset))
		read_segment(address, offset, mapping);
	if (!mapping->size)
		*mapping = (struct mapping){ .start = address / PAGE * PAGE, .size = PAGE, .path = "//anon" };
	return mapping;
}
