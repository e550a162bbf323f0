/*
 * The executable mappings of one process, sorted and never overlapping.
 * The kernel reports no munmap, so a new mapping trims whatever it covers.
 * Collector thread only. Lookup is O(log n), insertion O(n).
 */
#pragma once

#include "collector/image.h"
#include "common/vec.h"

struct series;

struct mapping {
	uint64_t start, end, file_offset;
	struct image *image; /* a reference */

	/* Where its last sample was counted. Valid while the window with this serial number is open. */
	struct series *series;
	uint64_t window_serial;
};

/* All zeroes is an empty one. */
struct addr_space {
	VEC_FIELDS(struct mapping);
	size_t last_found;
};

/* Copies *mapping and takes a reference to its image. */
void addr_space_insert(struct addr_space *space, const struct mapping *mapping);
/* The lowest mapping that shares an address with [start, end), or NULL. Borrowed until the next insertion. */
struct mapping *addr_space_overlap(const struct addr_space *space, uint64_t start, uint64_t end);
/* `space` must be empty. */
void addr_space_copy(struct addr_space *space, const struct addr_space *from);
void addr_space_clear(struct addr_space *space);

/* NULL if nothing covers the address. Borrowed until the next insertion. */
static inline struct mapping *addr_space_find(struct addr_space *space, uint64_t address)
{
	if (space->last_found < space->count) {
		struct mapping *last = &space->items[space->last_found];

		if (address - last->start < last->end - last->start)
			return last;
	}

	size_t after = vec_upper_bound(space, start, address);
	if (!after || address >= space->items[after - 1].end)
		return NULL;
	space->last_found = after - 1;
	return &space->items[after - 1];
}
