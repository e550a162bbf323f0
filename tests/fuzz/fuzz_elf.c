/* ELF files: segments, symbols, unwind tables, PLTs and the code hash. What is read must also survive the store. */
#include "analysis/binary/elf_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(layout_freep) struct layout *stored = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;
	struct error err;

	if (elf_file_open(fuzz_file(data, size), &file, &err) < 0 || elf_file_code_hash(file, &hash, &err) < 0)
		return 0;
	elf_file_offer_debug(file, fuzz_file(data, size));
	if (elf_file_read_layout(file, &layout, &names, &err) < 0)
		return 0;
	layout_encode(layout, &encoded);
	REQUIRE(layout_decode(encoded.items, encoded.count, &stored, &err) == 0);
	REQUIRE(stored->functions.count == layout->functions.count);
	return 0;
}
