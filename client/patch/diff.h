/* Writes the removed lines of a tree as a unified diff, which `git apply` and `patch -p1` both take. */
#pragma once

#include "client/patch/tree.h"

/* Returns how many lines it removes. */
size_t diff_write(FILE *out, const struct tree_file *file);
