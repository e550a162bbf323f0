/* BOLT's pre-aggregated text. */
#include "collector/import/formats.h"
#include "tests/fuzz/text_import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bolt_text_recognises(data, size);
	fuzz_text_import(bolt_text_read, data, size);
	return 0;
}
