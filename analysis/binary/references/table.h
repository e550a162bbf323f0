/*
 * What names what in a binary's source, as far as its code, data and DWARF show. It is a part of the survey and is
 * stored with it. Names and files are offsets into the survey's strings.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/base/vec.h"

/* An end of a reference is the position of a leader in the survey, or this bit and a position in `holders`. */
#define HOLDER_BIT 0x80000000U

/* The values of both are stored. */
enum holder_kind {
	HOLDER_TABLE,
	HOLDER_VTABLE,
	HOLDER_INLINED, /* a function that exists only inlined */
	HOLDER_EXPORTS, /* a library's dynamic symbol table */
	HOLDER_KINDS,
};

enum reference_kind {
	REFERENCE_CALL,
	REFERENCE_FATAL_CALL, /* of a function that does not return */
	REFERENCE_ADDRESS,
	REFERENCE_INLINED,
	REFERENCE_KINDS,
};

/* Something without code of its own that can name a function. */
struct holder {
	uint32_t name, file, line;
	uint8_t kind;
	bool is_pinned; /* it may be used in a way that no reference shows */
	bool is_exported;
};

struct reference {
	uint64_t vaddr; /* of the instruction, or 0 */
	uint32_t from, to;
	uint32_t file, line; /* 0 if they are unknown, and for a pointer in data */
	uint8_t kind;
};

struct reference_table {
	VEC_FIELDS(struct reference); /* by `to` */
	VEC(struct holder) holders;
	bool is_known;
};

static inline void reference_table_clear(struct reference_table *table)
{
	vec_clear(table);
	vec_clear(&table->holders);
	table->is_known = false;
}

void reference_table_encode(const struct reference_table *table, struct bytes *out);
/* Checks every position and offset against these two sizes of the survey. */
bool reference_table_decode(struct cursor c, size_t functions, size_t strings, struct reference_table *table);
