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

	line_program_run(data, size, is_even, NULL, &spans);
	REQUIRE(spans.count <= size);
	vec_each(span, &spans)
		REQUIRE(span->vaddr + span->size > span->vaddr);
	return 0;
}
