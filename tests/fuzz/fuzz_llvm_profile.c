/* LLVM's profiles: raw, instrumentation text and sample text. */
#include "collector/import/llvm/profile.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(llvm_profile_clear) struct llvm_profile profile = { 0 };
	CLEANUP(closep) int fd = fuzz_file(data, size);
	struct error err = { 0 };
	size_t counts = 0;

	if (llvm_profile_read(&profile, fd, &err) < 0) {
		REQUIRE(err.code < 0 && err.message[0]);
		return 0;
	}
	REQUIRE(llvm_profile_recognise(data, size));
	vec_each(function, &profile.functions) {
		REQUIRE(function->name[0] && function->first == counts &&
			function->build_id <= profile.build_ids.count);
		counts += function->count;
	}
	REQUIRE(counts == profile.counts.count);
	vec_each(count, &profile.counts)
		REQUIRE(!profile.byte_coverage || *count <= 1);
	return 0;
}
