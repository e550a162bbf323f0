/* Zip archives. Their members must lie apart, and within the file. */
#include "analysis/binary/zip.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(members_clear) struct members members = zip_list_libraries(fd);
	uint64_t end = 0;

	vec_each(member, &members) {
		REQUIRE(member->start >= end && member->start < size && member->size <= size - member->start);
		end = member->start + member->size;
	}
	return 0;
}
