/* Reads an INI file through inih, forgiving what people type: indentation, letter case, quotes, trailing comments. */
#pragma once

#include "common/error.h"

/* The section and key come in lower case, with '_' for '-'. */
typedef int ini_setting_fn(void *context, const char *section, const char *key, const char *value, struct error *err);

/* Stops at the first error, which it prefixes with the file and line. */
int ini_file_read(const char *path, ini_setting_fn *apply, void *context, struct error *err);
