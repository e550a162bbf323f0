#include "collector/live/image_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "collector/live/procfs.h"
#include "common/base/io.h"

#define PAGE_BYTES 4096
/* An overlay has at most 500 layers, whose numbers take the top ten bits. */
#define XINO_INODE_MASK (UINT64_MAX >> 10)

enum route {
	ROUTE_MAPPING, /* the mapping itself: needs CAP_CHECKPOINT_RESTORE */
	ROUTE_PROGRAM, /* works without that for a deleted main program */
	ROUTE_OWN_ROOT,
	ROUTE_OUR_ROOT,
	ROUTE_PARENT_ROOT, /* for a process in a container that is gone already */
	ROUTES,
};

static char *route_path(enum route route, const struct image *image, const struct place *place)
{
	if (route == ROUTE_MAPPING)
		return xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, place->tid, place->start, place->end);
	if (route == ROUTE_PROGRAM)
		return xasprintf("/proc/%d/exe", place->tid);
	if (route == ROUTE_OUR_ROOT)
		return xstrdup(image->path);
	return xasprintf("/proc/%d/root%s", route == ROUTE_OWN_ROOT ? place->tid : place->parent_pid, image->path);
}

static struct file_version version_of(const struct stat *status)
{
	return (struct file_version){
		.device = status->st_dev,
		.inode = status->st_ino,
		.size = (uint64_t)status->st_size,
		.modified_ns =
			(int64_t)((uint64_t)status->st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec),
		.changed_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec,
	};
}

bool image_file_has_inode(const struct image *image, const struct stat *status)
{
	/* btrfs and overlayfs report another device to stat() than to perf; theirs have the major number 0. */
	if (major(status->st_dev) != 0)
		return status->st_ino == image->file.inode &&
		       status->st_dev == makedev(image->file.major, image->file.minor);
	/* Older kernels tell perf of the inode in an overlay's layer, to which xino adds the layer's number. */
	return status->st_ino == image->file.inode ||
	       (status->st_dev != makedev(image->file.major, image->file.minor) &&
		(status->st_ino & XINO_INODE_MASK) == image->file.inode);
}

static bool is_the_file(const struct image *image, enum route route, const struct stat *status)
{
	struct file_version version = version_of(status);

	if (!S_ISREG(status->st_mode) || !image_file_has_inode(image, status))
		return false;
	/*
	 * Written since it was mapped, it holds other code. Any other change is harmless while a process still maps it;
	 * without that, the inode may have been reused, or overwritten with its old modification time put back.
	 */
	/* A change that lies in the future was made before the clock stepped back. */
	if (version.changed_ns <= image->mapped_ns || version.changed_ns > clock_wall_ns() + NS_PER_SECOND)
		return true;
	return version.modified_ns <= image->mapped_ns && route != ROUTE_OUR_ROOT && route != ROUTE_PARENT_ROOT;
}

static bool same_generation(int fd, const struct image *image)
{
	long generation = 0;

	return !image->file.generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)image->file.generation;
}

int image_file_open(const struct image *image, const struct place *place,
		    bool (*known)(void *context, const struct file_version *version), void *context,
		    struct file_version *ret_version)
{
	for (enum route route = 0; route < ROUTES; route++) {
		CLEANUP(freep) char *path = route_path(route, image, place);
		struct stat status;

		if (fstatat(AT_FDCWD, path, &status, AT_NO_AUTOMOUNT) < 0 || !is_the_file(image, route, &status))
			continue;
		*ret_version = version_of(&status);
		if (known && known(context, ret_version))
			return -EALREADY;

		CLEANUP(closep) int fd = open_regular(path);
		if (fd >= 0 && fstat(fd, &status) == 0 && is_the_file(image, route, &status) &&
		    same_generation(fd, image)) {
			*ret_version = version_of(&status);
			return TAKE_FD(fd);
		}
	}

	/* The thread may have ended while its process lives. */
	struct place leader = *place;
	leader.tid = place->pid;
	return place->tid == place->pid ? -ENOENT : image_file_open(image, &leader, known, context, ret_version);
}

bool image_file_unchanged(int fd, const struct file_version *version)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return false;

	struct file_version now = version_of(&status);
	return now.size == version->size && now.modified_ns == version->modified_ns &&
	       (now.changed_ns == version->changed_ns || !status.st_nlink);
}

/* Zeroes are padding that need not have been copied, and a few other bytes may be breakpoints. */
static bool page_matches(const uint8_t *memory, int fd, uint64_t file_offset)
{
	uint8_t file[PAGE_BYTES] = { 0 };
	size_t compared = 0, equal = 0;

	if (file_offset > INT64_MAX || pread(fd, file, sizeof(file), (off_t)file_offset) <= 0)
		return false;
	for (size_t i = 0; i < sizeof(file); i++) {
		compared += memory[i] != 0;
		equal += memory[i] != 0 && memory[i] == file[i];
	}
	return compared >= 64 && equal * 100 >= compared * 95;
}

bool image_file_match_copy(int fd, const struct place *place, uint64_t file_offset, uint64_t *ret_shift)
{
	/* With each segment, a linker lets addresses run ahead of offsets by up to the page size it linked for. */
	static const int64_t steps[] = { PAGE_BYTES, 64 * KIB, 2 * MIB }, multiples[] = { 0, -1, 1, -2, 2, -3, 3 };
	uint64_t page = MAX(place->address, place->start) & ~(uint64_t)(PAGE_BYTES - 1);
	CLEANUP(closep) int memory_fd = procfs_open_memory(place->tid);
	uint8_t memory[PAGE_BYTES];

	if (memory_fd < 0 || pread_all(memory_fd, memory, sizeof(memory), page) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(multiples); i++) {
		for (size_t j = 0; j < (i ? ARRAY_SIZE(steps) : 1); j++) {
			uint64_t shift = (uint64_t)(multiples[i] * steps[j]);

			if (page_matches(memory, fd, file_offset + (page - place->start) + shift)) {
				*ret_shift = shift;
				return true;
			}
		}
	}
	return false;
}
