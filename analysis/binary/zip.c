#include "analysis/binary/zip.h"

#include <elf.h>
#include <sys/stat.h>

#include "common/base/compare.h"
#include "common/base/cursor.h"
#include "common/base/io.h"

#define END_MAGIC "PK\5\6"
#define END_BYTES 22
/* The 64-bit end record and its locator, which lie right before the plain one. */
#define END64_MAGIC "PK\6\6"
#define END64_BYTES (56 + 20)
#define ENTRY_MAGIC 0x02014b50
#define LOCAL_MAGIC 0x04034b50
#define LOCAL_BYTES 30
#define EXTRA_ZIP64 1
#define METHOD_STORED 0
#define MAX_DIRECTORY_BYTES (64 * MIB)
#define MAX_NAME_BYTES 1024

DEFINE_COMPARE(compare_starts, struct member, start)

/* Also gives the length of what was put before the archive, such as a script, which its offsets may not count. */
static bool read_directory(int fd, uint64_t file_size, struct bytes *directory, uint64_t *ret_prefix)
{
	const size_t tail_size = MIN(file_size, END64_BYTES + END_BYTES + UINT16_MAX);
	CLEANUP(freep) uint8_t *tail = xcalloc(tail_size + 1, 1);
	size_t at = tail_size - END_BYTES;

	if (tail_size < END_BYTES || pread_all(fd, tail, tail_size, file_size - tail_size) < 0)
		return false;
	for (; memcmp(tail + at, END_MAGIC, 4) != 0; at--)
		if (!at)
			return false;

	const bool wide = at >= END64_BYTES && memcmp(tail + at - END64_BYTES, END64_MAGIC, 4) == 0;
	at -= wide ? END64_BYTES : 0;

	struct cursor c = cursor_over(tail + at, tail_size - at);
	cursor_take(&c, wide ? 40 : 12, 1);

	const uint64_t size = cursor_uint(&c, wide ? 8 : 4), offset = cursor_uint(&c, wide ? 8 : 4);
	const uint64_t end = file_size - tail_size + at;
	if (size > MIN(end, MAX_DIRECTORY_BYTES) || offset > end - size)
		return false;
	*ret_prefix = end - size - offset;
	vec_reserve(directory, size);
	directory->count = size;
	return pread_all(fd, directory->items, size, end - size) == 0;
}

/* The extra field has those of the numbers that did not fit in 32 bits. */
static void widen(struct cursor extra, uint64_t *const numbers[3])
{
	while (extra.left && !extra.bad) {
		const uint16_t id = cursor_u16(&extra), size = cursor_u16(&extra);
		struct cursor field = cursor_over(cursor_take(&extra, size, 1), size);

		for (size_t i = 0; id == EXTRA_ZIP64 && i < 3; i++)
			if (*numbers[i] == UINT32_MAX)
				*numbers[i] = cursor_u64(&field);
	}
}

/* Where the member's bytes start, or 0 if it is no ELF file. */
static uint64_t find_elf(int fd, uint64_t local_offset)
{
	uint8_t header[LOCAL_BYTES] = { 0 }, magic[SELFMAG];
	struct cursor c = cursor_over(header, sizeof(header));

	if (pread_all(fd, header, sizeof(header), local_offset) < 0 || cursor_u32(&c) != LOCAL_MAGIC)
		return 0;
	cursor_take(&c, 22, 1);

	const uint64_t name_size = cursor_u16(&c), start = local_offset + LOCAL_BYTES + name_size + cursor_u16(&c);
	return pread_all(fd, magic, SELFMAG, start) == 0 && memcmp(magic, ELFMAG, SELFMAG) == 0 ? start : 0;
}

struct members zip_list_libraries(int fd)
{
	CLEANUP(bytes_clear) struct bytes directory = { 0 };
	struct members found = { 0 };
	struct stat status;
	uint64_t prefix = 0;
	size_t kept = 0;

	if (fstat(fd, &status) < 0 || !read_directory(fd, (uint64_t)status.st_size, &directory, &prefix))
		return found;
	for (struct cursor c = cursor_over(directory.items, directory.count);
	     found.count < MAX_MEMBERS && cursor_u32(&c) == ENTRY_MAGIC;) {
		cursor_take(&c, 6, 1); /* versions and flags */
		const uint16_t method = cursor_u16(&c);
		cursor_take(&c, 8, 1); /* the time and the checksum */
		uint64_t packed_size = cursor_u32(&c), size = cursor_u32(&c);
		const uint16_t name_size = cursor_u16(&c), extra_size = cursor_u16(&c), comment_size = cursor_u16(&c);
		cursor_take(&c, 8, 1); /* the disk and attributes */
		uint64_t offset = cursor_u32(&c);
		const char *name = cursor_take(&c, name_size, 1);
		const void *extra = cursor_take(&c, (size_t)extra_size + comment_size, 1);

		if (c.bad || method != METHOD_STORED)
			continue;
		widen(cursor_over(extra, extra_size), (uint64_t *[]){ &size, &packed_size, &offset });

		const uint64_t start = offset < (uint64_t)status.st_size ? find_elf(fd, prefix + offset) : 0;
		if (start && size && size <= MIN(MAX_MEMBER_BYTES, (uint64_t)status.st_size - start))
			vec_push(&found, { start, size, xstrndup(name, MIN(name_size, MAX_NAME_BYTES)) });
	}
	vec_sort(&found, compare_starts);
	vec_each(member, &found) {
		if (kept && member->start - found.items[kept - 1].start < found.items[kept - 1].size)
			free(member->name);
		else
			found.items[kept++] = *member;
	}
	found.count = kept;
	return found;
}

int zip_open_member(int fd, const struct member *member, int scratch_fd, struct elf_file **ret, struct error *err)
{
	CLEANUP(closep) int copy = scratch_fd;
	CLEANUP(freep) uint8_t *buffer = xcalloc(MIB, 1);

	for (uint64_t done = 0; done < member->size; done += MIB) {
		const size_t size = MIN(member->size - done, MIB);
		const int r = pread_all(fd, buffer, size, member->start + done) ?: write_all(copy, buffer, size);

		if (r < 0)
			return error_set(err, r, "cannot copy it out of its archive: %m");
	}
	return elf_file_open(TAKE_FD(copy), ret, err);
}
