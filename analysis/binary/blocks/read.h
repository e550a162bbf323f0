/* Finds the blocks of a binary, and which of them may be probed. docs/reference/lines.md has the rules. */
#pragma once

#include "analysis/binary/survey/own_code.h"

/*
 * Fills in the block table, with its source, of a survey that survey_read() made of this file. Symbols change next to
 * nothing, so evidence on the blocks of a stripped file fits its unstripped twin. Two passes over the code.
 */
int block_table_read(struct elf_file *file, const struct layout *layout, const struct own_ranges *own_code,
		     struct survey *survey, struct error *err);
/* Gives a survey that has no blocks those of another survey of the build, without their source. */
void block_table_adopt(struct survey *survey, const struct survey *other);
