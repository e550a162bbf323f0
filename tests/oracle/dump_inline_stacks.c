/*
 * Prints the inline stack of each address on stdin, from inside the worker's sandbox, and on stderr what was missing.
 * A child plays the client. Usage: dump_inline_stacks BINARY [SYMFS]
 */
#include <sys/resource.h>

#include "analysis/binary/dwarf/inline_stack.h"
#include "common/base/io.h"
#include "tests/oracle/forked_client.h"
#include "worker/files.h"
#include "worker/sandbox.h"

int main(int argc, char **argv)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;

	if (argc < 2)
		return 2;

	CLEANUP(wire_clear) struct wire client = fork_client(argv[2]);

	/* So few that keeping .dwo files open would show. */
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 16, 16 }) < 0 ||
	    elf_file_open(open_regular(argv[1]), &file, NULL) < 0 || sandbox_enter(GIB, NULL) < 0)
		return 2;
	files_attach_debug(&client, file, argv[1]);
	files_attach_split(&client, file, argv[1]);

	CLEANUP(debug_info_freep) struct debug_info *info = debug_info_open(file);
	if (!info)
		return 1;

	CLEANUP(inline_stacks_freep) struct inline_stacks *stacks = inline_stacks_new(info);
	CLEANUP(source_frames_clear) struct source_frames frames = { 0 };

	for (char text[32]; fgets(text, sizeof(text), stdin); putchar('\n')) {
		inline_stacks_at(stacks, strtoull(text, NULL, 16), &frames);
		vec_each(frame, &frames)
			printf("%s\t%s\t%u\t%u\t%u\t%u\t", frame->name, frame->file ?: "", frame->start_line,
			       frame->line, frame->column, frame->discriminator);
	}
	fputs(inline_stacks_problem(stacks) ?: "", stderr);
	return 0;
}
