/* Finds the block map's sections in a binary. */
#pragma once

#include "analysis/binary/code/block_map/block_map.h"
#include "analysis/binary/elf/elf_file.h"

/* From the binary, or else its debug file. The map is empty if neither has one. */
void block_map_read(struct elf_file *file, struct block_map *ret);
