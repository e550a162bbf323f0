/* What the code of each line of each copy shows: whether the line can run without it, and where the line begins. */
#pragma once

#include "analysis/binary/blocks/source_map.h"

#define IF_WIDTH 4   /* of "if (" */
#define TEST_WIDTH 7 /* of "if (a) " */

/* A line that a copy has. Line 0 stands for the code of a copy that has no line of its own. */
struct present_line {
	uint64_t copy_and_line;
	uint32_t block;	    /* one that dominates all of its code; later its anchor */
	uint32_t first_act; /* the first block in which it calls or stores, or else `block` */
	uint32_t own_start; /* one that dominates its marks, calls, stores and branches */
	uint32_t start;	    /* the same, or one above it if some path may pass the line without its code */
	uint32_t first_piece, piece_count;
	const struct present_line *guard; /* the earlier line whose branch it lies behind, or NULL */
	uint16_t column, call_column;
	uint8_t flags;	  /* PIECE_* */
	uint8_t branches; /* 0, 1, or 2 for more */
	bool is_firm, is_marked, has_code;
	bool is_plain;	      /* it is firm by a call, before which no test fits */
	bool branches_itself; /* and not only in what is inlined there */
	bool has_tail;	      /* it has code behind its own branch */
	bool has_body;	      /* some of which calls or stores */
	bool is_sunk;
	bool lacks_column; /* Go has none, but does not need them */
	bool is_spread;	   /* over several blocks */
	bool has_twins;	   /* none of its blocks dominates the others */

	/* source_lost.c fills in these. */
	bool is_bound;	   /* it is firm, or follows a firm line */
	bool follows_call; /* it cannot run without one */
	bool is_in_case;   /* of what may be a switch */
};

DEFINE_VEC(present_lines, struct present_line)

/* By copy and line. They point to each other, so the vector must not grow. */
struct present_lines source_map_list_lines(const struct source_map *map);

static inline uint32_t present_line_number(const struct present_line *line)
{
	return (uint32_t)line->copy_and_line;
}
