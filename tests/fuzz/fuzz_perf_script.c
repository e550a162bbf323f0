/* `perf script` text. */
#include "collector/import/formats.h"
#include "tests/fuzz/text_import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	perf_script_recognises(data, size);
	fuzz_text_import(perf_script_read, data, size);
	return 0;
}
