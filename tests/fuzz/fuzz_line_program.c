/* DWARF line programs. */
#include "analysis/binary/dwarf/line_program.h"
#include "tests/fuzz/fuzz.h"

static bool is_even(uint64_t vaddr, const void *context)
{
	(void)context;
	return vaddr % 2 == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(line_spans_clear) struct line_spans spans = { 0 };

	line_program_run(cursor_over(data, size), is_even, NULL, size % 2, &spans);
	REQUIRE(spans.count <= size);
	vec_each(span, &spans)
		REQUIRE(span->vaddr + span->size > span->vaddr || (size % 2 && !span->size));

	/* The input serves as the strings too. */
	CLEANUP(dwarf_image_clear) struct dwarf_image image = { 0 };

	bytes_append(dwarf_image_add(&image, ".debug_line"), data, size);
	bytes_append(dwarf_image_add(&image, ".debug_line_str"), data, size);
	elf_version(EV_CURRENT);
	dwarf_image_open(&image);

	struct line_files files = line_program_files(&image, 0);

	REQUIRE(files.count <= size && strlen(files.top) < image.bytes.count);
	vec_each(file, &files)
		REQUIRE(strlen(file->directory) < image.bytes.count && strlen(file->name ?: "") < image.bytes.count);
	vec_clear(&files);
	return 0;
}
