/*
 * Where the tables of Go's runtime are. They are found as the runtime finds them, through its module data, because the
 * names of sections depend on the linker and the version, and only the module data has the start of Go's text.
 */
#pragma once

#include "analysis/binary/elf/internal.h"

/* In their order in memory. */
enum go_part {
	GO_NAMES,
	GO_PACKAGE_FILES, /* for each package, the offsets of its files in GO_PATHS */
	GO_PATHS,
	GO_VALUES, /* the tables from an address to a line, a file and so on */
	GO_FUNCTIONS,
	GO_PARTS,
};

struct go_module {
	uint64_t starts[GO_PARTS + 1]; /* rising; the last is where they end */
	uint64_t function_count;
	uint64_t text, text_end;
	uint64_t function_data; /* what the offsets of inlining trees count from, or 0 */
	uint8_t instruction_step;
	bool has_start_lines; /* from Go 1.20 on */
};

/* Replaces `out` with a record of Go's linker, found by its section or else by the mark that it begins with. */
bool go_read_record(const struct elf_file *file, const char *section, const char *mark, struct bytes *out);
/* False unless it is a 64-bit file of Go 1.18 or later. Reads the writable data once, and only of a Go program. */
bool go_module_find(const struct elf_file *file, struct go_module *ret);
/* Whether the build settings show that the inliner had its usual limits: no profile, and no flags for the compiler. */
bool go_module_inlines_as_usual(const struct elf_file *file);
