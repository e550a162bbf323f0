/* Reading sections however they are compressed: by zlib or zstd under SHF_COMPRESSED, or as an old .zdebug section. */
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "analysis/binary/elf/internal.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define CHUNK_BYTES (256 * KIB)
#define UNPACKED_MAX (16 * (uint64_t)GIB)

/* A section on its way into memory. */
struct unpacking {
	int fd;
	uint64_t offset, left; /* of the bytes in the file that are still to be read */
	uint32_t method;       /* ELFCOMPRESS_*, or 0 */
	uint64_t size;	       /* unpacked, as the file claims */
	z_stream zlib;
	ZSTD_DCtx *zstd;
};

static void unpacking_clear(struct unpacking *u)
{
	inflateEnd(&u->zlib);
	ZSTD_freeDCtx(u->zstd);
}

/* Doubling would count far more against the worker's memory limit than is used. */
static void make_room(struct bytes *out, size_t extra)
{
	if (out->capacity - out->count >= extra)
		return;
	out->capacity = out->count + extra + out->count / 16 + KIB;
	out->items = xreallocarray(out->items, out->capacity, 1);
}

static bool take(struct unpacking *u, void *buffer, size_t size)
{
	if (size > u->left || pread_all(u->fd, buffer, size, u->offset) < 0)
		return false;
	u->offset += size;
	u->left -= size;
	return true;
}

static bool take_header(struct unpacking *u, Elf *elf, const struct elf_section *section)
{
	const size_t word = gelf_getclass(elf) == ELFCLASS64 ? 8 : 4;
	uint8_t header[sizeof(Elf64_Chdr)];
	struct cursor c = cursor_over(header, sizeof(header));

	if (section->header.sh_flags & SHF_COMPRESSED) {
		if (!take(u, header, 3 * word))
			return false;
		u->method = (uint32_t)cursor_uint(&c, word);
		u->size = cursor_uint(&c, word);
		return u->method == ELFCOMPRESS_ZLIB || u->method == COMPRESSED_BY_ZSTD;
	}
	if (starts_with(section->name, ".zdebug_")) {
		if (!take(u, header, 12) || memcmp(cursor_take(&c, 4, 1), "ZLIB", 4) != 0)
			return false;
		u->method = ELFCOMPRESS_ZLIB;
		u->size = __builtin_bswap64(cursor_u64(&c));
	}
	return true;
}

/* Moves what it can from `in` to `out`. Returns 1 at the end of a stream, 0 within one, and -1 for damage. */
static int unpack_some(struct unpacking *u, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
	if (u->method == COMPRESSED_BY_ZSTD) {
		const size_t r = ZSTD_decompressStream(u->zstd, out, in);

		if (ZSTD_getErrorCode(r) == ZSTD_error_memory_allocation)
			out_of_memory();
		return ZSTD_isError(r) ? -1 : !r;
	}
	u->zlib.next_in = (Bytef *)in->src + in->pos;
	u->zlib.avail_in = (uInt)(in->size - in->pos);
	u->zlib.next_out = out->dst;
	u->zlib.avail_out = (uInt)out->size;

	const int r = inflate(&u->zlib, Z_NO_FLUSH);

	if (r == Z_MEM_ERROR)
		out_of_memory();
	in->pos = in->size - u->zlib.avail_in;
	out->pos = out->size - u->zlib.avail_out;
	if (r == Z_STREAM_END)
		return inflateReset(&u->zlib) == Z_OK ? 1 : -1;
	return r == Z_OK ? 0 : -1;
}

/* Memory grows with what comes out, so a false size costs none. A linker's threads may each have written a stream. */
static bool unpack(struct unpacking *u, struct bytes *out)
{
	CLEANUP(freep) uint8_t *chunk = xreallocarray(NULL, CHUNK_BYTES, 1);
	ZSTD_inBuffer in = { chunk };
	const size_t end = out->count + u->size;

	if (u->method == COMPRESSED_BY_ZSTD ? !(u->zstd = ZSTD_createDCtx()) : inflateInit(&u->zlib) != Z_OK)
		out_of_memory();
	for (;;) {
		if (in.pos == in.size) {
			in = (ZSTD_inBuffer){ chunk, MIN(u->left, CHUNK_BYTES) };
			if (!take(u, chunk, in.size))
				return false;
		}

		const size_t room = MIN(end - out->count + 1, CHUNK_BYTES), before = in.pos;

		make_room(out, room);

		ZSTD_outBuffer made = { out->items + out->count, room };
		const int r = unpack_some(u, &in, &made);

		out->count += made.pos;
		if (r > 0 && out->count == end)
			return true;
		if (r < 0 || out->count > end || (!made.pos && in.pos == before))
			return false;
	}
}

static bool copy(struct unpacking *u, struct bytes *out)
{
	const uint64_t size = u->left;
	uint8_t last;

	if (!size || pread_all(u->fd, &last, 1, u->offset + size - 1) < 0)
		return false;
	make_room(out, size);
	memory_prefault(out->items + out->count, size);
	out->count += size;
	return take(u, out->items + out->count - size, size);
}

bool elf_section_append(int fd, Elf *elf, const struct elf_section *section, struct bytes *out)
{
	const GElf_Shdr *header = &section->header;
	CLEANUP(unpacking_clear) struct unpacking u = { fd, header->sh_offset, header->sh_size };
	const size_t before = out->count;

	if (header->sh_type != SHT_NOBITS && extent_is_valid(u.offset, u.left) && take_header(&u, elf, section) &&
	    u.size <= UNPACKED_MAX && (u.method ? unpack(&u, out) : copy(&u, out)))
		return true;
	out->count = before;
	return false;
}

bool elf_section_is(const struct elf_section *section, const char *name)
{
	return streq(section->name, name) ||
	       (starts_with(section->name, ".zdebug_") && streq(section->name + 2, name + 1));
}

bool elf_append_sections(int fd, Elf *elf, const char *name, struct bytes *out)
{
	const size_t before = out->count;

	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);)
		if (elf_section_is(&section, name) && out->count - before < UNPACKED_MAX)
			elf_section_append(fd, elf, &section, out);
	return out->count > before;
}

/* libelf before 0.189 cannot unpack zstd, and none unpacks a symbol table unasked. */
static void unpack_in_place(struct elf_file *file, int fd, Elf *elf, struct elf_section *section)
{
	CLEANUP(bytes_clear) struct bytes contents = { 0 };
	Elf_Data *data = elf_section_data(section->scn);

	if (!data || !elf_section_append(fd, elf, section, &contents))
		return;
	section->header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	section->header.sh_size = contents.count;
	if (!gelf_update_shdr(section->scn, &section->header))
		return;
	data->d_buf = contents.items;
	data->d_size = contents.count;
	data->d_type = section->header.sh_type == SHT_SYMTAB ? ELF_T_SYM : ELF_T_BYTE;
	vec_push(&file->unpacked, TAKE(contents.items));
}

void elf_file_unpack_tables(struct elf_file *file, int fd, Elf *elf)
{
	for (struct elf_section section = { 0 }; elf_next_section(elf, &section);)
		if (section.header.sh_flags & SHF_COMPRESSED && section.header.sh_type != SHT_PROGBITS)
			unpack_in_place(file, fd, elf, &section);
}
