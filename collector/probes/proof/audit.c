#include "collector/probes/proof/audit.h"

#include <sys/mman.h>

#include "collector/live/procfs.h"
#include "collector/probes/breakpoint.h"
#include "common/base/io.h"

#define READ_BYTES (64 * KIB)
#define MAX_THREADS 256

bool audit_has_breakpoint(int memory_fd, uint64_t address)
{
	breakpoint_t code;

	return pread_all(memory_fd, &code, sizeof(code), address) == 0 && is_breakpoint(&code);
}

void audit_scan_stacks(int32_t pid, uint64_t start, uint64_t end, struct code_addresses *found)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };
	CLEANUP(freep) uint64_t *words = xcalloc(READ_BYTES, 1);
	struct procfs_stat stat = { 0 };

	procfs_list_threads(pid, &threads);
	procfs_read_stat(pid, &stat);
	for (size_t i = 0; i < MIN(threads.count, MAX_THREADS); i++) {
		CLEANUP(closep) int memory_fd = procfs_open_memory(threads.items[i]);
		/* For a running main thread the outermost frames are enough, since samples show the innermost. */
		struct procfs_call call = { .sp = threads.items[i] == pid ? stat.stack_start - READ_BYTES : 0 };

		procfs_read_call(threads.items[i], &call);
		if (call.pc >= start && call.pc < end)
			vec_push(found, call.pc);

		const ssize_t size = pread(memory_fd, words, READ_BYTES, (off_t)(call.sp - call.sp % sizeof(*words)));
		for (ssize_t at = 0; at < size / (ssize_t)sizeof(*words); at++) {
			/* AArch64 signs return addresses in their top bits. */
			const uint64_t address = words[at] & ((UINT64_C(1) << 48) - 1);

			if (address >= start && address < end)
				vec_push(found, address);
		}
	}
}

bool audit_file_has_probes(int fd, const struct probe_set *set)
{
	const uint64_t offset = probe_set_any_offset(set), within = offset % (uint64_t)getpagesize();
	/* Not read directly, since a file that shrinks would kill us with SIGBUS. */
	CLEANUP(closep) int memory_fd = procfs_open_memory(getpid());
	void *page = mmap(NULL, within + 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, (off_t)(offset - within));

	if (page == MAP_FAILED)
		return false;

	const bool found = !offset || audit_has_breakpoint(memory_fd, (uintptr_t)page + within);
	munmap(page, within + 1);
	return found;
}
