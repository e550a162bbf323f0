/*
 * Runs a DWARF line program, versions 2 to 5. libdw can too, but it sorts a CU's rows together and forgets their
 * sequences, so the rows of discarded functions end up among those of real code. It also keeps every row of a program
 * of which only the files are asked for.
 */
#pragma once

#include "analysis/binary/dwarf/image.h"

/* Bytes of code that come from one place. */
struct line_span {
	uint64_t vaddr;
	uint32_t size, file, line, column, discriminator;
	bool is_statement;
};

DEFINE_VEC(line_spans, struct line_span)

/*
 * `section` runs from the program's header to the end of .debug_line. Appends the spans of each whole sequence whose
 * first address `keep` accepts, unsorted, and only `with_empty` those of no length. Damage ends the program. Time and
 * memory are linear in its size.
 */
void line_program_run(struct cursor section, bool (*keep)(uint64_t vaddr, const void *context), const void *context,
		      bool with_empty, struct line_spans *out);

struct line_file {
	const char *directory; /* "" for that of the compiler */
	const char *name;      /* NULL for file 0 before DWARF 5, where it means none */
};

struct line_files {
	VEC_FIELDS(struct line_file); /* by number */
	const char *top;	      /* the compiler's directory, or "" if the program leaves it to the CU */
};

/* The files of the program at that offset. Damage ends the list. The strings are the image's. */
struct line_files line_program_files(const struct dwarf_image *image, uint64_t offset);
