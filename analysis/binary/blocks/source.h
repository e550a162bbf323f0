/* The source lines and inlined copies that each block holds, from DWARF or Go's table. */
#pragma once

#include "analysis/binary/dwarf/debug_info.h"
#include "analysis/binary/survey/survey.h"

/* Fills `lines` and `source_functions` of a table that has its blocks, and sets BLOCK_SHARED. `info` may be NULL. */
void block_table_add_source(struct survey *survey, struct elf_file *file, const struct layout *layout,
			    struct debug_info *info);
