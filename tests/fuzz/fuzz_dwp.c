/* A .dwp package: the input is the id of a compilation unit, followed by the file that is searched for it. */
#include <dwarf.h>

#include "analysis/binary/dwarf/split_files.h"
#include "analysis/binary/elf/internal.h"
#include "tests/fuzz/fuzz.h"

static void offer_package(void *provider, const char *binary_path, const char *directory, const char *name,
			  struct fd_list *ret)
{
	const struct cursor *package = provider;

	if (!name)
		vec_push(ret, fuzz_file(package->pos, package->left));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	const uint64_t id = cursor_u64(&input);
	const struct elf_file file = { .ask_split = offer_package, .split_provider = &input };
	CLEANUP(split_image_clear) struct split_image image = { 0 };

	if (input.bad)
		return 0;
	elf_version(EV_CURRENT);

	struct split_files files = { .file = &file };

	if (split_files_find(&files, id, "", "object.dwo", &image) == 0)
		REQUIRE(dwarf_tag(&image.cu) == DW_TAG_compile_unit && !*vec_last(&image.sections.bytes));
	split_files_clear(&files);
	return 0;
}
