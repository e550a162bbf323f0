/* Comparisons of what stat() says of a file. */
#pragma once

#include <sys/stat.h>

#include "common/base/base.h"

static inline int64_t timespec_ns(struct timespec time)
{
	return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

static inline bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool fd_is_file(int fd, const struct stat *file)
{
	struct stat status;

	return fstat(fd, &status) == 0 && same_inode(&status, file);
}

/* Nothing about it has changed, not even its name, owner or mode. */
static inline bool same_state(const struct stat *a, const struct stat *b)
{
	return same_inode(a, b) && a->st_size == b->st_size && timespec_ns(a->st_ctim) == timespec_ns(b->st_ctim);
}

/* The change time is no use here: a deploy that renames or unlinks the file moves it too. */
static inline bool file_was_written(int fd, const struct stat *before)
{
	struct stat now;

	return fstat(fd, &now) < 0 || now.st_size != before->st_size ||
	       timespec_ns(now.st_mtim) != timespec_ns(before->st_mtim);
}
