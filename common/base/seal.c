#include "common/base/seal.h"

#include <endian.h>

#include "common/base/io.h"
#include "common/base/map.h"

#define MARK "profd snapshot 1"
#define BLOCK_BYTES (256 * KIB)
#define SMALLEST_PAGE 512

struct seal {
	char mark[sizeof(MARK) - 1];
	uint64_t checksum; /* little-endian */
};

/* The part of SQLite's header that matters here. Big-endian. */
struct header {
	char magic[16];
	uint16_t page_size;		     /* 1 for 64 KiB */
	uint8_t write_version, read_version; /* 2 with a write-ahead log */
	uint32_t before_pages[2], pages, after_pages[9], application;
};

/* Each block is hashed together with the hash of those before it. */
static int make_seal(int fd, uint64_t size, struct seal *seal)
{
	CLEANUP(freep) uint64_t *block = xcalloc(1, sizeof(*block) + BLOCK_BYTES);

	for (uint64_t done = 0; done < size; done += BLOCK_BYTES) {
		size_t length = MIN(size - done, BLOCK_BYTES);
		int r = pread_all(fd, block + 1, length, done);

		if (r < 0)
			return r;
		block[0] = htole64(hash_bytes(block, sizeof(*block) + length));
	}
	memcpy(seal->mark, MARK, sizeof(seal->mark));
	seal->checksum = block[0];
	return 0;
}

int seal_append(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	struct seal seal;
	int r = size < 0 ? -errno : make_seal(fd, (uint64_t)size, &seal);

	return r < 0 ? r : write_all(fd, &seal, sizeof(seal));
}

static enum seal_state examine(int fd, bool verify)
{
	off_t end = lseek(fd, 0, SEEK_END);
	struct seal found, made;
	struct header header;

	if (end < 0 || pread_all(fd, &header, sizeof(header), 0) < 0 ||
	    memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) != 0 ||
	    be32toh(header.application) != APPLICATION_ID)
		return SEAL_FOREIGN;

	uint64_t page_size = be16toh(header.page_size) == 1 ? 64 * KIB : be16toh(header.page_size);
	uint64_t size = page_size * be32toh(header.pages);
	if ((uint64_t)end < size)
		return SEAL_CUT_SHORT;
	if (end % SMALLEST_PAGE == 0 || (header.write_version == 2 && header.read_version == 2))
		return SEAL_NONE;
	if ((uint64_t)end != size + sizeof(found) || pread_all(fd, &found, sizeof(found), size) < 0 ||
	    memcmp(found.mark, MARK, sizeof(found.mark)) != 0)
		return SEAL_BROKEN;
	return !verify || (make_seal(fd, size, &made) == 0 && made.checksum == found.checksum) ? SEAL_PRESENT
											       : SEAL_BROKEN;
}

enum seal_state seal_look(int fd)
{
	return examine(fd, false);
}

enum seal_state seal_verify(int fd)
{
	return examine(fd, true);
}
