/* Makes a binary's unwind table from Go's table, .eh_frame and .debug_frame. Linear in their size. */
#pragma once

#include "analysis/binary/elf/elf_file.h"

/* Appends it. It has no rules if `file` is NULL, or is not 64-bit code for x86-64 or AArch64. */
void unwind_table_build(struct elf_file *file, struct bytes *out);
