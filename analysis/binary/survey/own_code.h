/*
 * Programs that check, copy or patch their own code in memory, as far as the file tells. A probe changes a byte of the
 * code, so it fails a checksum. The kernel knows no probe in a copy, so hitting one there kills the program.
 */
#pragma once

#include "analysis/binary/survey/survey.h"

/* Code in which no probe of any kind may go. */
struct own_range {
	uint64_t start, end;
	enum obstacle obstacle;
};

DEFINE_VEC(own_ranges, struct own_range)

/*
 * Finds the ranges, and gives an obstacle to each function of the file's survey that reaches into one. The starter
 * moves out of them. -ENOTSUP, with the kind and a remedy, if a range cannot be told or the ranges leave nothing to
 * probe. One pass over the symbols, those of an attached debug file included, and one over the loaded bytes.
 */
int own_code_exclude(struct elf_file *file, struct survey *survey, struct own_ranges *ret, struct error *err);
/* O(n). */
bool own_ranges_hold(const struct own_ranges *ranges, uint64_t vaddr);
