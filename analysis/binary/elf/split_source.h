/* How the files of split DWARF reach the worker, which opens no path. */
#pragma once

#include "common/base/io.h"

/* Fills `ret` with candidates for a compilation unit's .dwo file or, if `name` is NULL, for the .dwp package. */
typedef void split_source(void *provider, const char *binary_path, const char *directory, const char *name,
			  struct fd_list *ret);
