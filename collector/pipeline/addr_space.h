/*
 * The executable mappings of one process, sorted and never overlapping.
 * The kernel reports no munmap, so a new mapping trims whatever it covers.
 *
 * They lie in small blocks, which a child shares with its parent until one of them maps something there. Lookup is
 * O(log n), an insertion rewrites one block, and a copy takes a pointer for each block. Collector thread only.
 */
#pragma once

#include "common/base/vec.h"
#include "common/model/window/image.h"

struct series;

struct mapping {
	uint64_t start, end, file_offset;
	struct image *image; /* a reference */
	uint64_t known_ns;   /* the time of the records when it was put in place */

	/* Where its last sample was counted, maybe for another process. Valid while this window is open. */
	struct series *series;
	uint64_t window_serial;
};

struct mapping_block {
	size_t references, count; /* never empty */
	struct mapping items[];
};

struct block_entry {
	uint64_t end; /* of its last mapping */
	struct mapping_block *block;
};

/* All zeroes is an empty one. */
struct addr_space {
	VEC(struct block_entry) blocks;
	size_t count; /* of mappings */
	struct mapping *last_found;
};

/* Declares `mapping`, a pointer to each in turn. The body may not change the space, nor break. */
#define addr_space_each(mapping, space) /* NOLINTBEGIN(bugprone-macro-parentheses) */                                  \
	vec_each(entry_, &(space)->blocks)                                                                             \
		for (struct mapping *mapping = entry_->block->items;                                                   \
		     mapping < entry_->block->items + entry_->block->count; mapping++)                                 \
	/* NOLINTEND(bugprone-macro-parentheses) */

/* Copies *mapping and takes a reference to its image. */
void addr_space_insert(struct addr_space *space, const struct mapping *mapping);
/* The lowest mapping that shares an address with [start, end), or NULL. Borrowed until the next change. */
struct mapping *addr_space_overlap(const struct addr_space *space, uint64_t start, uint64_t end);
/* Removes the mappings that `keeps` does not want. O(n). */
void addr_space_retain(struct addr_space *space, bool (*keeps)(const void *context, const struct mapping *mapping),
		       const void *context);
/* `space` must be empty. */
void addr_space_copy(struct addr_space *space, const struct addr_space *from);
void addr_space_clear(struct addr_space *space);
/* The mappings that all spaces hold in memory. A shared one counts once. */
size_t addr_space_total(void);

/* NULL if nothing covers the address. Borrowed until the next change. */
static inline struct mapping *addr_space_find(struct addr_space *space, uint64_t address)
{
	struct mapping *found = space->last_found;

	if (found && address - found->start < found->end - found->start)
		return found;
	found = addr_space_overlap(space, address, address + 1);
	if (found)
		space->last_found = found;
	return found;
}
