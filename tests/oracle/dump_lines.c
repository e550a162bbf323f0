/*
 * Prints the source of each address on stdin, from inside the worker's sandbox. Exits with 1 if there is no DWARF.
 * Usage: dump_lines BINARY [DEBUG-FILE]
 */
#include "analysis/binary/dwarf/debug_info.h"
#include "common/base/io.h"
#include "worker/sandbox.h"

int main(int argc, char **argv)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;

	if (argc < 2 || elf_file_open(open_regular(argv[1]), &file, NULL) < 0 ||
	    (argc > 2 && !elf_file_offer_debug(file, open_regular(argv[2]))))
		return 2;
	if (sandbox_enter(GIB, NULL) < 0)
		return 2;

	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(file);
	struct source_line at;

	for (char text[32]; info && fgets(text, sizeof(text), stdin);) {
		if (debug_info_line(info, strtoull(text, NULL, 16), &at))
			printf("%s\t%u\t%u\t%u\n", at.file, at.line, at.column, at.discriminator);
		else
			putchar('\n');
	}
	return !info;
}
