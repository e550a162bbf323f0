/* Reads an INI file, forgiving what people type: indentation, letter case, trailing comments. */
#pragma once

#include "common/base/error.h"

struct ini_setting {
	const char *section, *key;   /* in lower case, with '_' for '-' or a space */
	const char *value;	     /* with any quotes that it has */
	const char *after_semicolon; /* the comment, if a ';' starts it; else "" */
};

typedef int ini_setting_fn(void *context, const struct ini_setting *setting, struct error *err);

/* Stops at the first error, which it prefixes with the file and line. */
int ini_file_read(const char *path, ini_setting_fn *apply, void *context, struct error *err);
