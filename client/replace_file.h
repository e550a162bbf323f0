#pragma once

#include "common/base/error.h"

/* Replaces `path` at once with the rest of `from`, or leaves it alone. Like a database, it is for its owner alone. */
int replace_file(int from, const char *path, struct error *err);
