/*
 * What coverage needs to know of each function of a binary: where it comes from, whether its entry can be probed, and
 * where else its body may run. A watched binary's survey is stored, so that reports outlive the file.
 */
#pragma once

#include "analysis/binary/blocks/table.h"
#include "analysis/binary/code/probe_point.h"
#include "analysis/binary/elf/elf_file.h"
#include "analysis/binary/references/table.h"

#define SURVEY_NONE UINT32_MAX

/* Why no probe can show that a function was entered. The values are stored. */
enum obstacle {
	OBSTACLE_NONE = 0,
	OBSTACLE_NOT_SURVEYED = 1, /* the file was not at hand */
	OBSTACLE_NO_UNWIND_ENTRY = 2,
	OBSTACLE_UNPROVEN_START = 3, /* without symbols: not exported, called or address-taken */
	OBSTACLE_INSTRUCTION = 4,
	OBSTACLE_SIDE_ENTRY = 5, /* other code jumps or falls into it past its first instruction */
	OBSTACLE_COLD_PART = 6,
	OBSTACLE_CHECKED = 7, /* these three come from own_code_exclude() */
	OBSTACLE_COPIED = 8,
	OBSTACLE_PATCHED = 9,
	OBSTACLES,
};

/* Bits of surveyed_function.flags. The values are stored. */
enum {
	SURVEYED_LOCAL = 0x01, /* static: its name means something only with its file */
	SURVEYED_EXPORTED = 0x02,
	SURVEYED_CALLED = 0x04, /* or jumped to from another function */
	SURVEYED_ADDRESS_TAKEN = 0x08,
	/* Its body may run elsewhere without a trace in DWARF: docs/reference/coverage.md has the rules. */
	SURVEYED_MAY_BE_INLINED = 0x10,
	SURVEYED_HAS_DWARF = 0x20, /* DWARF or Go's table describes it, and so what was inlined into it */
	SURVEYED_CLONE = 0x40,	   /* .part, .isra, .constprop, .llvm and the like */
	SURVEYED_RESOLVER = 0x80,  /* an ifunc: the loader enters it, whether or not anything calls what it picks */
	SURVEYED_SHARED_SOURCE = 0x100, /* another instance of its template was inlined somewhere */
	/* Some code that could have inlined it has no readable debug information. Equal for all with one leader. */
	SURVEYED_INLINING_UNKNOWN = 0x200,
	/* The compiler wrote it, so there is nothing to delete. Equal for all with one leader. */
	SURVEYED_NO_SOURCE = 0x400,
	/* Its hosts include functions that only could have evaluated a call of it away. */
	SURVEYED_POSSIBLE_HOSTS = 0x800,
	SURVEYED_ONLY_COMPUTES = 0x1000, /* it neither calls nor writes outside its stack */
	/* The program's own code, not the runtime's, and without debug information. */
	SURVEYED_UNDESCRIBED = 0x4000,
	/* Not stored: it has no code and no address. See survey_add_inlined_functions(). */
	SURVEYED_ONLY_INLINED = 0x8000,
};

/* One stretch of code with one entry. Names and files are offsets into `strings`; 0 is the empty string. */
struct surveyed_function {
	uint64_t vaddr, file_offset;
	uint32_t size;
	uint32_t name;	      /* as linked */
	uint32_t source_name; /* as linked, without the suffixes of clones and cold parts */
	uint32_t file, line, last_line;
	/*
	 * The position of the function that stands for its source function: the original if there is one, else the
	 * first clone. Clones, cold parts and the original share it.
	 */
	uint32_t leader;
	uint32_t first_alias, alias_count; /* in `aliases`: its other names, identical folded functions included */
	uint32_t first_host, host_count;   /* in `hosts`: where its body may run too; equal for all with one leader */
	uint16_t flags;
	uint8_t obstacle;	/* enum obstacle */
	uint8_t probe_distance; /* from its start to the instruction that takes its probe; not stored */
	bool takes_probe;	/* one is harmless there, whether or not it would prove anything; not stored */
};

struct survey {
	VEC(struct surveyed_function) functions; /* by address, never overlapping; without PLT stubs */
	VEC(uint32_t) aliases;			 /* names */
	VEC(uint32_t) hosts;			 /* positions in `functions` */
	VEC(uint32_t) only_inlined; /* rising keys of the source functions that have no copy of their own */
	struct block_table blocks;  /* empty unless the binary is watched with --lines */
	struct reference_table references;
	struct bytes strings;
	struct code_changes changes; /* not stored */
	bool needs_binary;	     /* its debug file is at hand, but of no use without the code; not stored */
	struct addresses labels;     /* what may point into a function past its start, in no order; not stored */
	bool has_symbols, has_dwarf;
	uint32_t starter; /* the position of a probeable function that runs once at load, or SURVEY_NONE */
};

void survey_clear(struct survey *survey);

static inline const char *survey_string(const struct survey *survey, uint32_t offset)
{
	return (const char *)survey->strings.items + offset;
}

/* The position of the function that holds the address, or SURVEY_NONE. O(log n). */
uint32_t survey_find(const struct survey *survey, uint64_t vaddr);
/* The position of the function that starts exactly here, or SURVEY_NONE. */
uint32_t survey_find_start(const struct survey *survey, uint64_t vaddr);
/* Sets flags of the function that starts here. An address that is taken within one becomes a label. */
void survey_flag_start(struct survey *survey, uint64_t vaddr, uint8_t flags);
/* Gives these flags to every member of a family in which one has them. */
void survey_spread_flags(struct survey *survey, uint16_t flags);

/* The keys under which a survey, of this build or another, may have a function in `only_inlined`. They are stored. */
struct inlining_keys {
	uint32_t keys[4];
};

struct inlining_keys survey_inlining_keys(const struct survey *survey, const struct surveyed_function *function);
/* O(log n). It errs towards true, about once in a billion for each function on the list. */
bool survey_has_only_inlined(const struct survey *survey, const struct inlining_keys *keys);

/* A few words for people. */
const char *obstacle_reason(enum obstacle obstacle);

/* The stored form, versioned and compressed. Decoding checks everything, since snapshots come from other hosts. */
void survey_encode(const struct survey *survey, struct bytes *out);
int survey_decode(const void *data, size_t size, struct survey *ret, struct error *err);
