/* Prints what profd knows of a binary, for comparison with other tools. Usage: dump_layout BINARY [DEBUG-FILE]... */
#include <inttypes.h>

#include "analysis/binary/elf/elf_file.h"
#include "common/base/io.h"

static void print_layout(const struct layout *layout)
{
	printf("hot\t%" PRIx64 "\t%" PRIx64 "\n", layout->hot_start, layout->hot_end);
	vec_each(segment, &layout->segments)
		printf("segment\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\n", segment->file_offset, segment->vaddr,
		       segment->size);
	vec_each(section, &layout->sections)
		printf("section\t%" PRIx64 "\t%" PRIx64 "\t%s\n", section->vaddr, section->size,
		       layout_string(layout, section->name));
	vec_each(function, &layout->functions) {
		CLEANUP(freep) char *label = layout_function_label(layout, function);

		printf("function\t%" PRIx64 "\t%" PRIx32 "\t%s\t%s\n", function->vaddr, function->size,
		       layout_string(layout, function->name), label);
	}
}

static int dump(char **paths, struct error *err)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	CLEANUP(layout_freep) struct layout *layout = NULL;
	CLEANUP(layout_freep) struct layout *stored = NULL;
	CLEANUP(bytes_clear) struct bytes encoded = { 0 };
	CLEANUP(freep) char *hash = NULL;
	enum name_source names;

	if (elf_file_open(open_regular(paths[0]), &file, err) < 0 || elf_file_code_hash(file, &hash, err) < 0)
		return err->code;
	printf("build_id\t%s\nhash\t%s\ndebuglink\t%s\n", elf_file_build_id(file), hash, elf_file_debuglink(file));
	for (paths++; *paths; paths++)
		printf("accepted\t%d\n", elf_file_offer_debug(file, open_regular(*paths)));
	if (elf_file_read_layout(file, &layout, &names, err) < 0)
		return err->code;
	printf("names\t%d\nwants_debug\t%d\n", names, elf_file_wants_debug(file));
	layout_encode(layout, &encoded);
	if (layout_decode(encoded.items, encoded.count, &stored, err) < 0)
		return err->code;
	print_layout(stored);
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if (argc < 2)
		return 2;
	if (dump(argv + 1, &err) < 0) {
		log_line("%s", err.message);
		return 1;
	}
	return 0;
}
