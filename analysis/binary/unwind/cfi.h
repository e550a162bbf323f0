/*
 * Runs DWARF's call frame instructions. libdw would run a function's from their start for each of its rows, which
 * takes seconds for a large library.
 */
#pragma once

#include "analysis/binary/unwind/rows.h"

/* Adds the entry as a span. From an instruction that cannot be read on, it has no rule. */
void cfi_add_rows(struct unwind_rows *rows, const struct unwind_entry *entry);
