/* A text file that the user names, which may be a pipe. */
#pragma once

#include "common/base/io.h"

/* UTF-8 without its byte order mark, ended by a NUL. The caller frees it. */
int user_file_read(const char *path, size_t limit, char **ret, struct error *err);
