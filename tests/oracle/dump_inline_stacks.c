/*
 * Prints the inline stack of each address on stdin, from inside the worker's sandbox, and on stderr what was missing.
 * A child plays the client. Usage: dump_inline_stacks BINARY [SYMFS]
 */
#include <sys/resource.h>
#include <sys/socket.h>

#include "analysis/binary/dwarf/inline_stack.h"
#include "client/file_server.h"
#include "common/base/io.h"
#include "worker/files.h"
#include "worker/sandbox.h"

static void serve(int fd, const char *symfs)
{
	struct file_server server = { .symfs = symfs };
	struct wire wire = { .fd = fd };
	struct error err;

	while (wire_fill(&wire) == 0 && !wire.ended && file_server_answer(&server, &wire, &err) >= 0)
		continue;
	_exit(0);
}

int main(int argc, char **argv)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	int ends[2];

	if (argc < 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return 2;
	if (fork() == 0) {
		close(ends[0]);
		serve(ends[1], argv[2]);
	}
	close(ends[1]);

	CLEANUP(wire_clear) struct wire client = { .fd = ends[0] };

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
