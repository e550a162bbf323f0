/*
 * The one way into a binary's DWARF, be it in the file itself or in its separate debug file. CU means compilation unit.
 * It includes the common file of dwz, if the elf_file has it. Of a split CU this has the skeleton and the lines;
 * split_cu.h has the rest.
 * Opening indexes the CUs by address. A CU's line table is read on first use and kept. One thread only.
 */
#pragma once

#include "analysis/binary/dwarf/image.h"
#include "analysis/binary/elf/elf_file.h"

struct debug_info;
struct line_spans;

DEFINE_VEC(dies, Dwarf_Die)

struct source_line {
	const char *file;		      /* as from debug_info_file() */
	uint32_t line, column, discriminator; /* each 0 if the compiler gave none */
	uint64_t end;			      /* the first address that may have another */
};

/* NULL without readable DWARF. Offer the debug file and the common file first, and free `file` last. */
struct debug_info *debug_info_open(struct elf_file *file);
void debug_info_free(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_free)

/* The source of an instruction; in inlined code, the innermost. False if no line table covers it. O(log n). */
bool debug_info_line(struct debug_info *info, uint64_t vaddr, struct source_line *ret);

/* Appends the rows of a CU's line program, as line_program_run() does. They are not kept. */
void debug_info_read_rows(struct debug_info *info, size_t cu_index, bool with_empty, struct line_spans *out);

/* Gives back the memory of the line tables that have been read. */
void debug_info_drop_lines(struct debug_info *info);

/* As dwarf_formref_die() and dwarf_attr_integrate(), which take DWARF 5's references to a common file for local. */
bool debug_info_follow(Dwarf_Attribute *reference, Dwarf_Die *ret);
Dwarf_Attribute *debug_info_inherited(const Dwarf_Die *die, unsigned name, Dwarf_Attribute *ret);

/* 0 for an attribute that is absent, no number or too large. */
static inline uint32_t debug_info_number(Dwarf_Attribute *attribute)
{
	Dwarf_Word number;

	return dwarf_formudata(attribute, &number) == 0 && number <= UINT32_MAX ? (uint32_t)number : 0;
}

/* Borrowed. */
const struct dwarf_image *debug_info_image(const struct debug_info *info);
const struct elf_file *debug_info_binary(const struct debug_info *info);
/* The name of the common file that the DWARF needs and lacks, or NULL. Borrowed. */
const char *debug_info_lacking_common(const struct debug_info *info);
/* The compilation units, in the file's order, without type units and partial units. */
size_t debug_info_cu_count(const struct debug_info *info);
Dwarf_Die debug_info_cu(const struct debug_info *info, size_t index);
/* Fills `ret` with a CU and then the partial units that it imports, directly or not. */
void debug_info_list_units(const struct debug_info *info, size_t cu_index, struct dies *ret);
/* The index of the CU whose code covers this address. Needs no .debug_aranges. O(log n). */
bool debug_info_find_cu(const struct debug_info *info, uint64_t vaddr, size_t *ret_index);
/*
 * The path for a CU's file number, as in DW_AT_decl_file and DW_AT_call_file, or NULL. It is joined to the compiler's
 * directory, normalised, and kept as by debug_info_keep().
 */
const char *debug_info_file(struct debug_info *info, size_t cu_index, uint64_t number);
/* The same for an attribute in a partial unit that the CU imports. An index past the last stands for no CU. */
const char *debug_info_imported_file(struct debug_info *info, size_t cu_index, Dwarf_Attribute *attribute);
/* Whether the common file names a source file by a path that depends on who imports it. */
bool debug_info_common_is_relative(struct debug_info *info);
/* A copy that lasts as long as the debug_info. Equal texts get the same one. */
const char *debug_info_keep(struct debug_info *info, const char *text);

/*
 * Linkers keep the DWARF of code that they discard, and put it at address 0, 1 or -1, from where it may reach into
 * real code. Believe a range only if this holds for its start.
 */
bool debug_info_is_code(const struct debug_info *info, uint64_t vaddr);
