/* A text file that the user names, which may be a pipe. */
#pragma once

#include "common/base/io.h"

#define MAX_IGNORE_FILE_BYTES (64 * MIB)
#define MAX_BASELINE_BYTES GIB
#define MAX_DIFF_BYTES (128 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A regular file with its content, so that reading it never waits for another process. Or -errno. */
int user_file_open(const char *path, size_t limit, struct error *err);
/* Fails unless `fd` is a regular file of at most `limit` bytes, none of which is NUL. */
int user_file_check(int fd, const char *path, size_t limit, struct error *err);
/* UTF-8 without its byte order mark, ended by a NUL. The caller frees it. */
int user_file_text(int fd, const char *path, size_t limit, char **ret, struct error *err);
/* Opens it, and takes its text. */
int user_file_read(const char *path, size_t limit, char **ret, struct error *err);
