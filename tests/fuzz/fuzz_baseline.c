/* Baselines. The reader that takes one apart must agree with jansson on what is JSON. */
#include "common/base/text/user_file.h"
#include "tests/fuzz/fuzz.h"
#include "worker/coverage/deadcode_formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(baseline_clear) struct baseline baseline = { 0 };
	json_auto_t *whole = json_loadb((const char *)data, size, 0, NULL);
	struct error err;

	if (baseline_read(fd, "baseline", &baseline, &err) < 0) {
		REQUIRE(!whole || !strstr(err.message, "not a JSON report"));
		return 0;
	}
	/* We pass over a byte order mark, and allow a few more levels of nesting. */
	REQUIRE(whole || memmem(data, size, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ||
		size > 2 * (size_t)JSON_PARSER_MAX_DEPTH);
	vec_each(binary, &baseline.binaries) {
		REQUIRE(*binary->path);
		vec_each(function, &binary->dead)
			REQUIRE(*function->source_name && !strchr(function->file, '\n'));
	}
	return 0;
}
