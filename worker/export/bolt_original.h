/* Finds the file from which BOLT made a binary, since that is the one that a second round rewrites. */
#pragma once

#include "analysis/binary/elf/elf_file.h"
#include "worker/query.h"

/* With its symbols, and its path in found_at. NULL if `bolted` is not BOLT's output, or the user has no such file. */
struct elf_file *bolt_original_find(struct query *query, const struct elf_file *bolted);
