/*
 * A split CU joined to its skeleton, in DWARF 5 or GNU's extension of DWARF 4. libdw joins the two only if it may
 * open the file itself, so the addresses, which stay in the binary, are resolved here.
 */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/dwarf/split_files.h"
#include "common/base/cursor.h"

struct split_cu {
	struct split_image image;
	struct cursor addresses, old_ranges; /* .debug_addr and .debug_ranges, from where the CU's share begins */
	uint64_t base_vaddr;
	Dwarf_Half version;
	uint8_t address_size, offset_size;
};

/* The file that a skeleton names, or NULL for a CU that is whole. Borrowed. */
const char *split_cu_name(Dwarf_Die *skeleton);
/* Fails as split_files_find(). Release the result with split_image_clear(&CU->image), before `info`. */
int split_cu_open(const struct debug_info *info, struct split_files *files, Dwarf_Die *skeleton, struct split_cu *ret);

typedef void range_visitor(uint64_t vaddr, uint64_t end, void *context);

/* As dwarf_ranges(), for a DIE of the split CU or, if `cu` is NULL, of a whole one. False if damage ended the list. */
bool split_cu_ranges(const struct split_cu *cu, Dwarf_Die *die, range_visitor *visit, void *context);
