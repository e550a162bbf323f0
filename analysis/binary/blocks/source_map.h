/*
 * What the stages of block_table_add_source() share. A copy is a function's own code, or one inlined call of it. All
 * files are offsets into the survey's strings.
 */
#pragma once

#include "analysis/binary/dwarf/inline_stack.h"
#include "analysis/binary/survey/survey.h"
#include "common/base/map.h"

/* A line of one copy. */
struct code_place {
	uint32_t copy, line;
};

struct placed_copy {
	struct code_place call; /* its copy is an earlier one, or COPY_NONE */
	uint32_t call_file, file;
	uint16_t call_column;
	uint32_t function; /* in source_map.functions */
	uint32_t depth;
	uint32_t entry; /* of a function's own code: its first block */
	uint32_t bytes; /* with those of what is inlined into it */
	bool calls;
	bool may_be_inlined; /* as in struct code_copy */
	bool has_marks;	     /* GCC marks where each statement begins, also if it moves or removes the code */
	bool is_go;
	bool is_part; /* GCC has split the function, and this is the rest */
};

/* Which lines of a function may have run in code that does not name them. */
enum doubt {
	DOUBT_NONE,
	DOUBT_WITHOUT_CALLS,
	DOUBT_ALL,
};

struct mapped_source {
	const char *name; /* borrowed */
	uint32_t file, line, last_line, leader;
	uint32_t group; /* the first function that is written in the same place, such as another instance of a template
			 */
	enum doubt doubt;
	bool is_implicit, is_traceless;
};

/* Bits of piece.flags. */
enum {
	PIECE_HINT = 0x01,
	PIECE_CALLS = 0x02,  /* and not a function that the compiler may do without */
	PIECE_STORES = 0x04, /* outside the stack */
	PIECE_BRANCHES = 0x08,
	PIECE_MARK = 0x10,    /* one of GCC's, and a hint too */
	PIECE_INLINED = 0x20, /* it stands for the call of its copy */
	PIECE_JOINS = 0x40,   /* its branch may not be that of exactly one condition */
	PIECE_ASKS = 0x80,    /* it calls a function that the compiler may do without */
};

/* Instructions of one block that come from one line of their innermost copy. */
struct piece {
	struct code_place place;
	uint32_t file, block;
	uint16_t column; /* the least */
	uint8_t flags;
	uint16_t call_column; /* the greatest of a call, or 0 */
};

DEFINE_VEC(pieces, struct piece)

/* A hint that belongs to no copy. */
struct loose_hint {
	uint32_t block, file, line, function;
	bool is_doubt; /* the line may have run even if the block did not */
};

/* A call, or a jump to another function. */
struct placed_call {
	uint64_t target; /* 0 if it is computed */
	uint32_t cu, block, copy;
	bool has_line;
	bool is_first;	/* of its copy in its block */
	bool is_merged; /* its line, if any, may not be its own */
};

struct placed_label {
	uint64_t file_and_line;
};

struct block_notes {
	struct code_place turn; /* of its last branch or call, where control may leave. The line is 0 without one */
	uint32_t next, target;	/* where it falls and jumps to, or BLOCK_NONE */
	uint32_t depth;		/* in the tree of dominators, from 1 */
};

struct source_map {
	struct survey *survey;
	const struct layout *layout;
	struct block_notes *notes; /* by block */
	VEC(struct mapped_source) functions;
	VEC(struct placed_copy) copies;
	struct pieces pieces; /* those of a block are in the order of its code */
	VEC(struct loose_hint) hints;
	VEC(struct placed_call) calls;
	VEC(struct placed_label) labels;
};

/* A line that cannot be the function's own, such as one of a file that is included in its body. */
static inline bool source_map_is_foreign(const struct source_map *map, const struct piece *piece)
{
	const struct placed_copy *copy = &map->copies.items[piece->place.copy];

	return piece->file != copy->file || piece->place.line < map->functions.items[copy->function].line;
}

/* Makes it a piece of the line that calls its copy. False in a function's own code. */
static inline bool source_map_step_out(const struct source_map *map, struct piece *piece)
{
	const struct placed_copy *copy = &map->copies.items[piece->place.copy];

	piece->place = copy->call;
	piece->file = copy->call_file;
	piece->flags |= PIECE_INLINED;
	piece->column = piece->call_column = copy->call_column;
	return copy->call.copy != COPY_NONE;
}

static inline uint32_t source_map_dominator(const struct source_map *map, uint32_t block)
{
	return map->survey->blocks.blocks.items[block].dominator;
}

/* The nearest block that dominates both, or else `entry`. One of the two may be BLOCK_NONE. */
uint32_t source_map_common_dominator(const struct source_map *map, uint32_t a, uint32_t b, uint32_t entry);

static inline bool source_map_dominates(const struct source_map *map, uint32_t above, uint32_t block)
{
	return source_map_common_dominator(map, above, block, BLOCK_NONE) == above;
}

/* Puts the pieces and the hints in the order of their blocks. */
void source_map_sort(struct source_map *map);

/* The stages, in their order. */
void source_map_read(struct source_map *map, struct elf_file *file, struct debug_info *info);
void source_map_doubt_functions(struct source_map *map);
void source_map_doubt_moved_code(struct source_map *map);
void source_map_doubt_lost_code(struct source_map *map);
void source_map_doubt_merged_calls(struct source_map *map);
