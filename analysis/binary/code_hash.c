/*
 * A binary's identity: SHA-256 over the offset, address, size and bytes of each code segment.
 * Strip tools rewrite the ELF header and the program headers, so where a segment holds them they count as zeroes.
 */
#include <nettle/sha2.h>

#include "analysis/binary/elf_internal.h"
#include "common/io.h"
#include "common/text.h"

#define BUFFER_SIZE (64 * KIB)

/* A range of file offsets. */
struct span {
	uint64_t start, end;
};

static void blank_headers(const struct elf_file *file, uint8_t *buffer, struct span chunk)
{
	const struct span headers[] = {
		{ 0, gelf_fsize(file->elf, ELF_T_EHDR, 1, EV_CURRENT) },
		{ file->header.e_phoff,
		  file->header.e_phoff + gelf_fsize(file->elf, ELF_T_PHDR, file->program_headers.count, EV_CURRENT) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		uint64_t start = MAX(headers[i].start, chunk.start), end = MIN(headers[i].end, chunk.end);

		if (start < end)
			memset(buffer + (start - chunk.start), 0, end - start);
	}
}

int elf_file_code_hash(struct elf_file *file, char **ret, struct error *err)
{
	CLEANUP(freep) uint8_t *buffer = xcalloc(1, BUFFER_SIZE);
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	sha256_init(&hash);
	vec_each(segment, &file->segments) {
		const uint64_t place[] = { segment->file_offset, segment->vaddr, segment->size };
		uint64_t end = segment->file_offset + segment->size;

		sha256_update(&hash, sizeof(place), (const uint8_t *)place);
		for (uint64_t at = segment->file_offset; at < end; at += BUFFER_SIZE) {
			struct span chunk = { at, MIN(at + BUFFER_SIZE, end) };
			int r = pread_all(file->fd, buffer, chunk.end - at, at);

			if (r < 0)
				return elf_read_failed(r, err);
			blank_headers(file, buffer, chunk);
			sha256_update(&hash, chunk.end - at, buffer);
		}
	}
	sha256_digest(&hash, sizeof(digest), digest);
	*ret = text_hex(digest, sizeof(digest));
	return 0;
}
