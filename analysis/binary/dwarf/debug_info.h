/*
 * The one way into a binary's DWARF, be it in the file itself or in its separate debug file. CU means compilation unit.
 * The worker can open no path, so what lies in a dwz common file is missing: names, never lines. Of a split CU this
 * has the skeleton and the lines; split_cu.h has the rest.
 * Opening indexes the CUs by address. A CU's line table is read on first use and kept. One thread only.
 */
#pragma once

#include <elfutils/libdw.h>

#include "analysis/binary/elf/elf_file.h"

struct debug_info;

struct source_line {
	const char *file;		      /* joined to the compiler's directory; lasts as long as the debug_info */
	uint32_t line, column, discriminator; /* each 0 if the compiler gave none */
	uint64_t end;			      /* the first address that may have another */
};

/* NULL without readable DWARF. Offer the debug file first, and free `file` last. */
struct debug_info *debug_info_open(struct elf_file *file);
void debug_info_free(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_free)

/* The source of an instruction; in inlined code, the innermost. False if no line table covers it. O(log n). */
bool debug_info_line(struct debug_info *info, uint64_t vaddr, struct source_line *ret);

/* 0 for an attribute that is absent, no number or too large. */
static inline uint32_t debug_info_number(Dwarf_Attribute *attribute)
{
	Dwarf_Word number;

	return dwarf_formudata(attribute, &number) == 0 && number <= UINT32_MAX ? (uint32_t)number : 0;
}

/* Borrowed. */
Dwarf *debug_info_dwarf(const struct debug_info *info);
const struct elf_file *debug_info_binary(const struct debug_info *info);
/* The unpacked section .debug_NAME, or NULL. Borrowed. */
const Elf_Data *debug_info_section(const struct debug_info *info, const char *name);
/* The compilation units, in the file's order, without type units and partial units. */
size_t debug_info_cu_count(const struct debug_info *info);
Dwarf_Die debug_info_cu(const struct debug_info *info, size_t index);
/* The index of the CU whose code covers this address. Needs no .debug_aranges. O(log n). */
bool debug_info_find_cu(const struct debug_info *info, uint64_t vaddr, size_t *ret_index);
/* As dwarf_formstring(), but NULL for a string that damage has left without an end. Borrowed. */
const char *debug_info_string(const struct debug_info *info, Dwarf_Attribute *attribute);
/* The path for a CU's file number, as in DW_AT_decl_file and DW_AT_call_file, or NULL. Borrowed. */
const char *debug_info_file(struct debug_info *info, size_t cu_index, uint64_t number);

/*
 * Linkers keep the DWARF of code that they discard, and put it at address 0, 1 or -1, from where it may reach into
 * real code. Believe a range only if this holds for its start.
 */
bool debug_info_is_code(const struct debug_info *info, uint64_t vaddr);
