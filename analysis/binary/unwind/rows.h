/* Gathers the rules of a binary's functions, from any source and in any order, and writes them as an unwind table. */
#pragma once

#include "analysis/binary/elf/internal.h"
#include "common/base/map.h"
#include "common/model/unwind_table.h"

struct unwind_row {
	uint32_t distance, rule; /* from the start of its span; a position among the rules */
};

/* A function, or other code with rows of its own. */
struct unwind_span {
	uint64_t offset, vaddr, size;
	size_t first, end; /* its rows */
};

/* All zeroes but the file is an empty one. */
struct unwind_rows {
	struct elf_file *file;
	VEC(struct unwind_span) spans;
	VEC(struct unwind_row) rows;
	VEC(struct unwind_rule) rules;
	struct map numbers; /* of the rules plus one, by their hashes */
};

void unwind_rows_clear(struct unwind_rows *rows);
/* False if that is not code. A span ends where another begins, and of two that begin together the first is kept. */
bool unwind_rows_begin(struct unwind_rows *rows, uint64_t vaddr, uint64_t size);
/* The rule from this address on, in the last span. False if it is outside or below the last, or there are too many. */
bool unwind_rows_add(struct unwind_rows *rows, uint64_t vaddr, const struct unwind_rule *rule);
/* The rows of x86-64's lazily bound stubs, which push a word in their eleventh byte, up to `end`. */
void unwind_rows_add_stubs(struct unwind_rows *rows, uint64_t vaddr, uint64_t end);
/* The rule at a function's first instruction, after the stack has grown by `pushed` bytes. */
struct unwind_rule unwind_rows_entry_rule(const struct unwind_rows *rows, int32_t pushed);
void unwind_rows_encode(struct unwind_rows *rows, struct bytes *out);

static inline bool unwind_rows_are_x86(const struct unwind_rows *rows)
{
	return rows->file->header.e_machine == EM_X86_64;
}
