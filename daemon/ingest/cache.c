#include "daemon/ingest/cache.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "common/base/compare.h"
#include "daemon/file_status.h"

/* A copy never takes the last of the disk from the database. */
#define SPARE_BYTES (16 * MIB)
#define PRIVATE_MODE 0600
/* No umask gives this one, so a restore that loses the modes opens nothing. */
#define PUBLIC_MODE 0601

/* The latest time of use of any file, as far as this process has seen. */
static _Atomic int64_t latest_use_ns;

static void raise_latest_use(int64_t used_ns)
{
	for (int64_t seen_ns = latest_use_ns; seen_ns < used_ns;)
		if (atomic_compare_exchange_weak(&latest_use_ns, &seen_ns, used_ns))
			break;
}

/* Makes the file the most recently used, also if the clock is behind or was ahead. */
static void note_use(int fd)
{
	raise_latest_use(clock_wall_ns());

	const int64_t used_ns = atomic_fetch_add(&latest_use_ns, 1000) + 1000;
	const struct timespec used = { used_ns / NS_PER_SECOND, used_ns % NS_PER_SECOND };
	futimens(fd, (struct timespec[]){ used, used });
}

static char *path_of(const struct cache *cache, const char *identity, enum cache_part part)
{
	static const char *const endings[CACHE_PARTS] = { "", ".debug", ".common" };

	if (!*identity || identity[strspn(identity, "0123456789abcdef:")])
		return NULL;
	return xasprintf("%s/%s%s", cache->directory, identity, endings[part]);
}

/* A descriptor, or -errno. `identity` may be foreign. Counts as a use. */
static int cache_open(const struct cache *cache, const char *identity, enum cache_part part)
{
	CLEANUP(freep) char *path = path_of(cache, identity, part);
	int fd = path ? open_regular(path) : -ENOENT;

	if (fd >= 0)
		note_use(fd);
	return fd;
}

uint64_t cache_size_of(const struct cache *cache, const char *identity, enum cache_part part)
{
	CLEANUP(freep) char *path = path_of(cache, identity, part);
	struct stat status;

	return path && stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void cache_open_copies(const struct cache *cache, const json_t *want, bool only_public, struct fd_list *files)
{
	for (enum cache_part part = CACHE_BINARY; part < CACHE_PARTS; part++) {
		CLEANUP(closep) int fd = cache_open(cache, json_get_text(want, "identity"), part);
		struct stat status;

		if (fd >= 0 && fstat(fd, &status) == 0 && (!only_public || (status.st_mode & ALLPERMS) == PUBLIC_MODE))
			vec_push(files, TAKE_FD(fd));
		else if (part == CACHE_BINARY && !json_get_bool(want, "any_part"))
			break;
	}
}

void cache_provide(void *cache, const json_t *want, struct fd_list *files)
{
	cache_open_copies(cache, want, false, files);
}

/* An access list may shut a user out, whatever the mode says. */
static bool allows_everyone(const char *path, const struct stat *status, mode_t rights)
{
	return (status->st_mode & rights) == rights && getxattr(path, "system.posix_acl_access", NULL, 0) <= 0;
}

/* Whether every user could read the file. A container's file is not public, as no path of the host leads to it. */
static bool is_public(int fd, const struct stat *file)
{
	CLEANUP(freep) char *path = realpath(fd_link(fd).path, NULL);
	struct stat status;

	if (!path || stat(path, &status) < 0 || !same_inode(&status, file) ||
	    !allows_everyone(path, &status, S_IRGRP | S_IROTH))
		return false;
	for (char *slash; (slash = strrchr(path + 1, '/'));) {
		*slash = '\0';
		if (stat(path, &status) < 0 || !allows_everyone(path, &status, S_IXGRP | S_IXOTH))
			return false;
	}
	return true;
}

struct entry {
	char name[NAME_MAX + 1];
	uint64_t size;
	int64_t used_ns;
};

DEFINE_COMPARE(compare_use, struct entry, used_ns)

uint64_t cache_trim(const struct cache *cache, uint64_t room)
{
	CLEANUP(closedirp) DIR *directory = opendir(cache->directory);
	VEC(struct entry) entries = { 0 };
	uint64_t used = 0;

	for (const struct dirent *found; directory && (found = readdir(directory));) {
		struct entry entry;
		struct stat status;

		if (fstatat(dirfd(directory), found->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		snprintf(entry.name, sizeof(entry.name), "%s", found->d_name);
		used += entry.size = (uint64_t)status.st_size;
		entry.used_ns = timespec_ns(status.st_mtim);
		raise_latest_use(entry.used_ns);
		vec_push(&entries, entry);
	}
	vec_sort(&entries, compare_use);
	vec_each(entry, &entries)
		if (used + room > cache->max_bytes && unlinkat(dirfd(directory), entry->name, 0) == 0)
			used -= entry->size;
	vec_clear(&entries);
	return used;
}

static int copy_contents(int to, int from, const struct stat *before)
{
	if (ioctl(to, FICLONE, from) < 0) {
		for (off_t offset = 0; offset < before->st_size;) {
			ssize_t copied = sendfile(to, from, &offset, (size_t)(before->st_size - offset));

			if (copied <= 0)
				return copied ? -errno : -ESTALE;
		}
	}
	return file_was_written(from, before) ? -ESTALE : 0;
}

int cache_add(const struct cache *cache, const char *identity, enum cache_part part, int fd, struct error *err)
{
	CLEANUP(freep) char *path = path_of(cache, identity, part);
	CLEANUP(closep) int present = cache_open(cache, identity, part);
	struct stat status, kept;

	if (!path || fstat(fd, &status) < 0 || (uint64_t)status.st_size > cache->max_bytes)
		return 0;

	const mode_t mode = is_public(fd, &status) ? PUBLIC_MODE : PRIVATE_MODE;
	/* With the same code, only stripping or its reverse makes a difference, and that shows in the size. */
	if (present >= 0 && fstat(present, &kept) == 0 && kept.st_size >= status.st_size) {
		if (kept.st_size == status.st_size)
			fchmod(present, mode);
		return 0;
	}
	mkdir(cache->directory, 0700);
	chmod(cache->directory, 0700);

	struct statvfs system;
	if (statvfs(cache->directory, &system) == 0 && system.f_blocks &&
	    (uint64_t)system.f_bavail * system.f_frsize < (uint64_t)status.st_size + SPARE_BYTES)
		return error_set(err, -ENOSPC, "no room for a copy in %s", cache->directory);
	if (cache->max_bytes != UINT64_MAX)
		cache_trim(cache, (uint64_t)status.st_size);

	CLEANUP(freep) char *partial = xasprintf("%s.partial", path);
	CLEANUP(closep) int copy = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, PRIVATE_MODE);
	int r = copy < 0 || fchmod(copy, mode) < 0 ? -errno : copy_contents(copy, fd, &status);
	if (r == 0 && rename(partial, path) == 0) {
		note_use(copy);
		return 0;
	}
	r = error_set(err, r < 0 ? r : -errno, "cannot keep a copy in %s: %m", cache->directory);
	unlink(partial);
	return r;
}

void cache_restrict(const struct cache *cache, const char *identity, int fd)
{
	CLEANUP(freep) char *path = path_of(cache, identity, CACHE_BINARY);
	struct stat status;

	if (path && (fstat(fd, &status) < 0 || !is_public(fd, &status)))
		chmod(path, PRIVATE_MODE);
}

void cache_remove(const struct cache *cache, const char *identity)
{
	for (enum cache_part part = CACHE_BINARY; part < CACHE_PARTS; part++) {
		CLEANUP(freep) char *path = path_of(cache, identity, part);

		if (path)
			unlink(path);
	}
}
