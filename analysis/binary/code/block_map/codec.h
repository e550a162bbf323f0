/* The bytes of a block map section, in each layout from Clang 14 to 22. Knows nothing of ELF files. */
#pragma once

#include "analysis/binary/code/block_map/block_map.h"

struct block_map_format {
	bool unversioned;     /* Clang 14's section type */
	uint8_t address_size; /* 4 or 8 */
};

/*
 * Adds one section's functions to `map`. Records have no length, so the first bad one ends the section: those before
 * it stay, and map->problem is set unless it already was. Time and memory are linear in `size`.
 */
void block_map_decode(struct block_map *map, const void *data, size_t size, struct block_map_format format);
/* Call after the last section, before any lookup. */
void block_map_sort(struct block_map *map);
