/* Diffs for --check-diff. The lines of a file must rise, since they are looked up by bisection. */
#include "analysis/coverage/deletion/source_fit.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(unified_diff_clear) struct unified_diff diff = { 0 };
	struct error err;

	if (unified_diff_parse(&diff, xstrndup(size ? (const char *)data : "", size), "diff", &err) < 0)
		return 0;
	vec_each(file, &diff.files) {
		REQUIRE(*file->path && file->loose_parts <= path_common_parts(file->path, file->path));
		vec_each(line, &file->lines) {
			REQUIRE(file->lines.items + changed_file_seek(file, line->number) == line);
			REQUIRE(!source_defined_name(line) || line->content == CONTENT_CODE);
		}
	}
	return 0;
}
