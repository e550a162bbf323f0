#include "store/reserve.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/statvfs.h>

#include "common/base/io.h"
#include "store/sql.h"

#define SUFFIX ".reserve"
#define NOTE_BYTES 4096
/* Enough for the log's index and a few transactions. */
#define SHARE_BYTES (512 * KIB)

struct note {
	uint64_t hash; /* of the rest, so that a torn write or another release's note reads as none */
	struct unstored unstored;
};

_Static_assert(sizeof(struct note) <= NOTE_BYTES, "the note fits the page that is kept");

void unstored_add_build(struct unstored *unstored, int64_t binary_id)
{
	if (binary_id && unstored->build_count < UNSTORED_BUILDS)
		unstored->builds[unstored->build_count++] = binary_id;
	else
		unstored->build_count = UNSTORED_BUILDS + 1;
}

uint64_t disk_free_bytes(const char *path)
{
	CLEANUP(freep) char *copy = xstrdup(path);
	struct statvfs system;

	for (char *part = copy; statvfs(part, &system) < 0; part = dirname(part))
		if (errno != ENOENT || streq(part, "."))
			return UINT64_MAX;
	return system.f_blocks ? (uint64_t)system.f_bavail * system.f_frsize : UINT64_MAX;
}

static int open_reserve(const struct store *store, int flags)
{
	CLEANUP(freep) char *path = xasprintf("%s" SUFFIX, store->path);

	return open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

/* Returns whether that made it smaller. */
static bool cut(int fd, off_t size)
{
	return lseek(fd, 0, SEEK_END) > size && ftruncate(fd, size) == 0;
}

void reserve_keep(const struct store *store)
{
	CLEANUP(closep) int fd = open_reserve(store, O_CREAT);
	const off_t size = lseek(fd, 0, SEEK_END);
	const off_t wanted = disk_free_bytes(store->path) < 4 * SHARE_BYTES ? NOTE_BYTES : 2 * SHARE_BYTES;

	if (fd >= 0 && size < wanted && posix_fallocate(fd, 0, wanted))
		cut(fd, size);
}

static bool spend(const struct store *store, off_t kept_bytes, const char *purpose)
{
	CLEANUP(closep) int fd = open_reserve(store, 0);

	if (disk_free_bytes(store->path) >= SHARE_BYTES || !cut(fd, kept_bytes))
		return false;
	log_line("the disk is full; %s in the room that %s" SUFFIX " kept", purpose, store->path);
	return true;
}

bool reserve_spend_to_stop(const struct store *store)
{
	return spend(store, SHARE_BYTES, "stopping");
}

void reserve_spend_to_start(const struct store *store)
{
	spend(store, NOTE_BYTES, "starting");
}

bool reserve_exists(const struct store *store)
{
	return S_ISREG(store_stat_beside(store, SUFFIX).st_mode);
}

void reserve_remove(const struct store *store)
{
	CLEANUP(freep) char *path = xasprintf("%s" SUFFIX, store->path);

	unlink(path);
}

void reserve_write_note(const struct store *store, const struct unstored *unstored)
{
	CLEANUP(closep) int fd = open_reserve(store, O_CREAT);
	const struct note note = { hash_bytes(unstored, sizeof(*unstored)), *unstored };

	if (fd >= 0)
		write_all(fd, &note, sizeof(note));
}

struct unstored reserve_read_note(const struct store *store)
{
	CLEANUP(closep) int fd = open_reserve(store, 0);
	struct note note;

	if (pread_all(fd, &note, sizeof(note), 0) < 0 || note.hash != hash_bytes(&note.unstored, sizeof(note.unstored)))
		return (struct unstored){ 0 };
	return note.unstored;
}
