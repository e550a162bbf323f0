/* Reads the pseudo-probes of a binary, from the file or else from its debug file. */
#pragma once

#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/pseudo_probes/table.h"

bool elf_file_has_pseudo_probes(const struct elf_file *file);
/* For a file that has some. `table` is empty; clear it after a failure too. -ENODATA if no probe has a place. */
int pseudo_probes_read(struct elf_file *file, struct pseudo_probes *table, struct error *err);
