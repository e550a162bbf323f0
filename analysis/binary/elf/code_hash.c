/*
 * A binary's identity: SHA-256 over the offset, address, size and bytes of each code segment.
 * Strip tools rewrite the ELF header and the program headers, so where a segment holds them they count as zeroes.
 */
#include <nettle/sha2.h>
#include <stdatomic.h>

#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/io.h"
#include "common/base/side_job.h"
#include "common/base/text/text.h"

#define BUFFER_SIZE (64 * KIB)
/* Less code is hashed too soon to be worth a thread. */
#define THREAD_CODE_MIN (512 * KIB)

/* A range of file offsets. */
struct span {
	uint64_t start, end;
};

/* Until it is joined, the thread owns this. Of the file it reads only the descriptor and the segments: not libelf. */
struct code_hash {
	const struct elf_file *file;
	struct span headers[2];
	struct side_job job;
	atomic_bool abandoned;
	int result;
	uint8_t digest[SHA256_DIGEST_SIZE];
};

void code_hash_free(struct code_hash *hash)
{
	if (!hash)
		return;
	hash->abandoned = true;
	side_job_cancel(&hash->job);
	free(hash);
}

static void blank_headers(const struct code_hash *hash, uint8_t *buffer, struct span chunk)
{
	for (size_t i = 0; i < ARRAY_SIZE(hash->headers); i++) {
		uint64_t start = MAX(hash->headers[i].start, chunk.start), end = MIN(hash->headers[i].end, chunk.end);

		if (start < end)
			memset(buffer + (start - chunk.start), 0, end - start);
	}
}

static int compute_digest(struct code_hash *hash)
{
	uint8_t buffer[BUFFER_SIZE];
	struct sha256_ctx state;

	sha256_init(&state);
	vec_each(segment, &hash->file->segments) {
		const uint64_t place[] = { segment->file_offset, segment->vaddr, segment->size };
		uint64_t end = segment->file_offset + segment->size;

		sha256_update(&state, sizeof(place), (const uint8_t *)place);
		for (uint64_t at = segment->file_offset; at < end; at += BUFFER_SIZE) {
			struct span chunk = { at, MIN(at + BUFFER_SIZE, end) };
			int r = hash->abandoned ? -ECANCELED : pread_all(hash->file->fd, buffer, chunk.end - at, at);

			if (r < 0)
				return r;
			blank_headers(hash, buffer, chunk);
			sha256_update(&state, chunk.end - at, buffer);
		}
	}
	sha256_digest(&state, sizeof(hash->digest), hash->digest);
	return 0;
}

static void compute(void *context)
{
	struct code_hash *hash = context;

	hash->result = compute_digest(hash);
}

static struct code_hash *code_hash_new(const struct elf_file *file)
{
	struct code_hash *hash = xcalloc(1, sizeof(*hash));
	uint64_t table_size = gelf_fsize(file->elf, ELF_T_PHDR, file->program_headers.count, EV_CURRENT);

	hash->file = file;
	hash->headers[0] = (struct span){ 0, gelf_fsize(file->elf, ELF_T_EHDR, 1, EV_CURRENT) };
	hash->headers[1] = (struct span){ file->header.e_phoff, file->header.e_phoff + table_size };
	hash->job = (struct side_job){ compute, hash };
	return hash;
}

void elf_file_start_code_hash(struct elf_file *file)
{
	uint64_t code_size = 0;

	vec_each(segment, &file->segments)
		code_size += segment->size;
	if (file->code_hash || code_size < THREAD_CODE_MIN)
		return;
	file->code_hash = code_hash_new(file);
	side_job_start(&file->code_hash->job);
}

int elf_file_code_hash(struct elf_file *file, char **ret, struct error *err)
{
	struct code_hash *hash = file->code_hash = file->code_hash ?: code_hash_new(file);

	side_job_finish(&hash->job);
	if (hash->result < 0)
		return elf_read_failed(hash->result, err);
	*ret = text_hex(hash->digest, sizeof(hash->digest));
	return 0;
}
