/*
 * The basic blocks of a binary that is watched with --lines, and the source that each holds. It is a part of the
 * survey and is stored with it. Names and files are offsets into the survey's strings.
 */
#pragma once

#include "common/base/vec.h"

#define BLOCK_NONE UINT32_MAX

/* Bits of surveyed_block.flags. The values are stored. */
enum {
	BLOCK_PROBEABLE = 0x01, /* every way into it is at its start, and reaches an instruction that may be probed */
	BLOCK_ENDS_IN_ERROR = 0x02, /* every path from it aborts or throws, or it handles a failed allocation */
	/* Its code may stand for source that it does not name, as a merged tail or hoisted code does. */
	BLOCK_SHARED = 0x04,
	/* It needs no probe: it never ran if none of the blocks ran whose `dominator` it is. Those are not pruned. */
	BLOCK_PRUNED = 0x08,
	/* A whole function whose blocks could not be proven. It goes by the entry probe, if that proves anything. */
	BLOCK_UNPROVEN = 0x10,
};

struct surveyed_block {
	uint64_t vaddr;
	uint32_t size;
	uint32_t function;		 /* a position in the survey */
	uint32_t dominator;		 /* a position in `blocks`: it has run whenever this one has. Or BLOCK_NONE */
	uint32_t first_line, line_count; /* in `lines` */
	uint8_t flags;
	uint8_t probe_distance; /* from its start to the instruction that takes its probe; not stored */
};

/* A function as it is written, whether or not it has code of its own. */
struct source_function {
	uint32_t name; /* as linked, or as written if DWARF has no other */
	uint32_t file, line, last_line;
	uint32_t leader; /* the position in the survey of its own copy, or SURVEY_NONE if it exists only inlined */
	bool traceless;	 /* some copy of it has no code that DWARF names, or a call of it may have been folded away */
};

/*
 * A line of which a block holds code, in the order of the code. For inlined code there is one for each frame, so the
 * line of an inlined call has all of the callee's code.
 */
struct block_line {
	uint32_t file, line;
	uint32_t source_function; /* a position in `source_functions` */
	bool is_certain;	  /* false if the line may run without any of the code that is listed for it */
	/*
	 * The block has none of the line's code, but the line and its function may have run if the block did. Unless
	 * the block never ran they are not dead, and it never makes them executed. These come last in a block. Stored.
	 */
	bool is_hint;
};

struct block_table {
	/* By address. They cover every function, except for padding that never runs. Dominators form no circle. */
	VEC(struct surveyed_block) blocks;
	VEC(struct block_line) lines;
	VEC(struct source_function) source_functions;
	VEC(uint64_t) shapes; /* by position in the survey: equal in two builds if the function's blocks are the same */
};

void block_table_clear(struct block_table *table);
/* The position of the block that holds the address, or BLOCK_NONE. O(log n). */
uint32_t block_table_find(const struct block_table *table, uint64_t vaddr);
