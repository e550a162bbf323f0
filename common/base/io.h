/* Whole reads and writes, and files that appear whole or not at all. */
#pragma once

#include <dirent.h>

#include "common/base/error.h"
#include "common/base/vec.h"

DEFINE_CLEANUP(DIR *, closedir)

/* Owns its descriptors. */
struct fd_list {
	VEC_FIELDS(int);
};

void fd_list_close(struct fd_list *fds);

/* Return 0 or -errno. A short file is -ENODATA. */
int write_all(int fd, const void *data, size_t size);
int pread_all(int fd, void *data, size_t size, uint64_t offset);
/* Appends the rest of `fd` and leaves an uncounted NUL after it. -EFBIG beyond `limit` bytes. */
int read_to_end(int fd, size_t limit, struct bytes *out);

/* Reads a file of at most `limit` bytes from its start, whatever its position. */
int pread_file(int fd, size_t limit, struct bytes *out);
/* An unnamed file in memory that holds these bytes, or -errno. */
int memory_file(const void *data, size_t size);

/* An unnamed file in this directory, or with NULL in $TMPDIR or /tmp. Or -errno. */
int scratch_file(const char *directory);
/* Copies the rest of `from`. Returns 0 or -errno. */
int copy_to_end(int from, int to);

/* A file of at most 1 MiB, such as one in /proc or /sys, without its last newline. NULL with errno on failure. */
PRINTF(1, 2) char *read_text(const char *path_format, ...);

/* Opens for reading only what is a regular file, so that a path cannot lead to a device or a FIFO. Or -errno. */
int open_regular(const char *path);

/* The link in /proc through which a descriptor's file can be named. */
struct fd_link {
	char path[32];
};

struct fd_link fd_link(int fd);

/* Output for a path that a user names. "-" or NULL is stdout; a device or a FIFO is written in place. */
struct output {
	FILE *file;
	char *path, *temporary;
};

int output_open(struct output *output, const char *path, struct error *err);
/* Closes the file and renames it into place. */
int output_commit(struct output *output, struct error *err);
/* Removes what was not committed. For CLEANUP. */
void output_clear(struct output *output);
