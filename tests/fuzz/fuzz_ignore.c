/* Ignore files. Each pattern must fit a function that has its very text for a name. */
#include "analysis/coverage/deadcode/ignore.h"
#include "common/base/text/user_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(closep) int fd = fuzz_file(data, size);
	CLEANUP(ignore_list_clear) struct ignore_list list = { 0 };
	CLEANUP(freep) char *text = NULL;
	struct error err;

	if (user_file_text(fd, "keep", MAX_IGNORE_FILE_BYTES, &text, &err) < 0 ||
	    ignore_list_parse(&list, text, "keep", &err) < 0)
		return 0;
	vec_each(pattern, &list.patterns) {
		struct strings names = { (char *[]){ (*pattern)->text, (char *)"shop::Cart::dump(int) const" }, 2 };

		REQUIRE(ignore_list_matches(&list, &names, "/src/third_party/debug_log.c") && (*pattern)->used);
	}
	return 0;
}
