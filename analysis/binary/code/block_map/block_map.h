/* SHT_LLVM_BB_ADDR_MAP: the basic blocks as Clang emitted them, and what it believed about them. */
#pragma once

#include "common/base/vec.h"

/* Probabilities are fractions of this. */
#define PROBABILITY_ONE (UINT32_C(1) << 31)

/* The values are the section's. */
enum {
	MAPPED_RETURN = 0x01,
	MAPPED_TAIL_CALL = 0x02,
	MAPPED_LANDING_PAD = 0x04,
	MAPPED_FALLS_THROUGH = 0x08,
	MAPPED_INDIRECT_BRANCH = 0x10,
};

struct mapped_successor {
	uint32_t id, probability;
	uint64_t post_link_count;
};

struct mapped_block {
	uint64_t vaddr, frequency, post_link_count, hash;
	uint32_t id, size; /* a block may be empty */
	uint32_t first_successor, successor_count;
	uint32_t first_call, call_count;
	uint8_t flags;
};

struct mapped_function {
	uint64_t vaddr, entry_count;
	uint32_t first_block, block_count; /* of all its ranges, in the section's order; none if they were omitted */
	bool has_entry_count, has_frequencies, has_probabilities, has_post_link_counts, has_hashes;
	bool calls_mark_starts; /* as from Clang 21. Later ones give the offset at which each call ends */
};

/* A run of a function's blocks. There are several if the function was split into sections. */
struct mapped_range {
	uint64_t vaddr, function_vaddr;
	uint32_t first_block, block_count;
};

struct block_map {
	VEC(struct mapped_function) functions; /* by address */
	VEC(struct mapped_range) ranges;       /* by address */
	VEC(struct mapped_block) blocks;
	VEC(uint32_t) calls; /* offsets from the start of their block */
	VEC(struct mapped_successor) successors;
	char *problem; /* why a part of the map could not be read, or NULL */
};

void block_map_clear(struct block_map *map);
/* The function that has a range starting at this address, or NULL. O(log n). */
const struct mapped_function *block_map_find(const struct block_map *map, uint64_t vaddr);
