/*
 * A binary's identity: SHA-256 over the offset, address, size and bytes of each code segment.
 * What strip tools rewrite within a segment is hashed as zeroes: the ELF header, the program headers, and the trap
 * instructions that lld pads with between sections.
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

DEFINE_VEC(spans, struct span)

static int span_compare(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/* The stretches between sections, in order. */
static void find_gaps(const struct elf_file *file, struct spans *gaps)
{
	CLEANUP(spans_clear) struct spans used = { 0 };
	uint64_t end = 0;

	for (struct elf_section section = { 0 }; elf_next_section(file->elf, &section);) {
		const GElf_Shdr *header = &section.header;

		if (header->sh_type != SHT_NOBITS && extent_is_valid(header->sh_offset, header->sh_size))
			vec_push(&used, { header->sh_offset, header->sh_offset + header->sh_size });
	}
	vec_sort(&used, span_compare);
	vec_each(span, &used) {
		if (span->start > end)
			vec_push(gaps, { end, span->start });
		end = MAX(end, span->end);
	}
}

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

/* Only the trap byte: code that lies outside every section still counts. */
static void blank_padding(const struct elf_file *file, const struct spans *gaps, uint8_t *buffer, struct span chunk)
{
	uint8_t trap = file->header.e_machine == EM_X86_64 || file->header.e_machine == EM_386 ? 0xcc : 0xd4;

	for (size_t i = vec_upper_bound(gaps, end, chunk.start); i < gaps->count; i++) {
		const struct span *gap = &gaps->items[i];

		if (gap->start >= chunk.end)
			break;
		for (uint64_t at = MAX(gap->start, chunk.start); at < MIN(gap->end, chunk.end); at++)
			if (buffer[at - chunk.start] == trap)
				buffer[at - chunk.start] = 0;
	}
}

int elf_file_code_hash(struct elf_file *file, char **ret, struct error *err)
{
	CLEANUP(freep) uint8_t *buffer = xcalloc(1, BUFFER_SIZE);
	CLEANUP(spans_clear) struct spans gaps = { 0 };
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	find_gaps(file, &gaps);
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
			blank_padding(file, &gaps, buffer, chunk);
			sha256_update(&hash, chunk.end - at, buffer);
		}
	}

	/* Section headers lost to a truncation would have changed the hash. */
	int r = elf_file_check_whole(file, err);
	if (r < 0)
		return r;
	sha256_digest(&hash, sizeof(digest), digest);
	*ret = text_hex(digest, sizeof(digest));
	return 0;
}
