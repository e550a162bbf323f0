/* A binary that is open for its instructions, and the data that its code refers to. */
#pragma once

#include "analysis/binary/code/block_map/block_map.h"
#include "analysis/binary/code/disassembler.h"
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/elf/internal.h"
#include "common/base/cursor.h"

struct relocated_word {
	uint64_t vaddr, value;
};

/* The parts of a split function have names that start alike. */
struct stem {
	uint64_t hash;
	const struct function *function;
};

/* The language-specific data of the function at `vaddr`. */
struct exception_table {
	uint64_t vaddr, lsda;
};

struct exit_run {
	size_t first, count;
	bool known;
};

/* What is read once for all functions of a program, each part on first use. */
struct program_cache {
	struct read_ahead read, cie;
	VEC(struct exception_table) exception_tables; /* by address */
	VEC(struct relocated_word) relocations;	      /* by address */
	VEC(struct stem) stems;			      /* by hash */
	struct addresses exits;			      /* where functions jump out to: a run for each */
	struct exit_run *exits_of;		      /* by position in the layout */
	bool has_relocations, has_stems, has_exception_tables;
};

struct program {
	struct elf_file *file; /* borrowed, both */
	const struct layout *layout;
	struct disassembler *disassembler;
	struct block_map map;
	bool map_is_stale;	    /* BOLT has moved the code since, so the map is not used */
	bool ignore_map;	    /* the caller wants recovered blocks */
	struct program_cache cache; /* what recovery has read so far */
};

int program_init(struct program *program, struct elf_file *file, const struct layout *layout, struct error *err);
void program_clear(struct program *program);

/* Up to `size` bytes at a link-time address; fewer or none where the segment ends. Borrowed until the next call. */
struct cursor program_data(struct program *program, uint64_t vaddr, size_t size);
/* The pointer that the dynamic loader puts at `vaddr`, or else `stored`. */
uint64_t program_relocate(struct program *program, uint64_t vaddr, uint64_t stored);
