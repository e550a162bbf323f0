/*
 * Runs a DWARF line program, versions 2 to 5. libdw can too, but it sorts a CU's rows together and forgets their
 * sequences, so the rows of discarded functions end up among those of real code.
 */
#pragma once

#include "common/base/vec.h"

/* Bytes of code that come from one place. Never empty. */
struct line_span {
	uint64_t vaddr;
	uint32_t size, file, line, column, discriminator;
};

DEFINE_VEC(line_spans, struct line_span)

/*
 * `data` runs from the program's header to the end of .debug_line. Appends the spans of each whole sequence whose
 * first address `keep` accepts, unsorted. Damage ends the program. Time and memory are linear in its size.
 */
void line_program_run(const void *data, size_t size, bool (*keep)(uint64_t vaddr, const void *context),
		      const void *context, struct line_spans *out);
