/* C and C++ source for patches. A diff is written from the lines, so they must divide the text at its line ends. */
#include "client/patch/tree.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(tree_clear) struct tree tree = { 0 };
	struct tree_file *file = xcalloc(1, sizeof(*file));

	vec_push(&tree.files, file);
	file->text.items = xcalloc(size + 1, 1);
	file->text.count = size;
	if (size)
		memcpy(file->text.items, data, size);
	tree_scan(&tree, file);
	for (uint32_t line = 1; line <= tree_last_line(file); line++) {
		const size_t start = file->lines.items[line].offset, end = file->lines.items[line + 1].offset;

		REQUIRE(start < end && !memchr(data + start, '\n', end - start - 1));
		REQUIRE(end == size || data[end - 1] == '\n');
		tokens_each(token, file, line, line) REQUIRE(token->line == line);
	}
	REQUIRE(vec_last(&file->lines)->offset == size);
	return 0;
}
