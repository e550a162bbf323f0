#include "collector/probes/proof/audit.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "collector/live/procfs.h"
#include "collector/probes/breakpoint.h"
#include "common/base/io.h"

#define READ_BYTES (64 * KIB)
#define MAX_THREADS 256

DEFINE_VEC(probe_positions, size_t)

int audit_open(int32_t tid)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/mem", tid);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool audit_has_breakpoint(int memory_fd, uint64_t address)
{
	breakpoint_t code;

	return pread_all(memory_fd, &code, sizeof(code), address) == 0 && is_breakpoint(&code);
}

/* The last armed probe that one read from `first` on can take in without touching a page that has none. */
static size_t last_in_reach(const struct probe_set *set, size_t first, size_t end)
{
	const struct probe_places *sites = probe_set_sites(set);
	const uint64_t page_bytes = (uint64_t)getpagesize();
	size_t last = first;

	for (size_t i = first + 1; i < end; i++) {
		const uint64_t vaddr = sites->items[i].vaddr;

		if (vaddr - sites->items[first].vaddr > READ_BYTES - sizeof(breakpoint_t) ||
		    vaddr / page_bytes - sites->items[last].vaddr / page_bytes > 1)
			break;
		if (probe_set_state(set, i, NULL) == PROBE_ARMED)
			last = i;
	}
	return last;
}

/* False if the memory is gone. */
static bool find_missing(int memory_fd, uint64_t bias, const struct probe_set *set, size_t first, size_t end,
			 struct probe_positions *missing)
{
	const struct probe_places *sites = probe_set_sites(set);
	CLEANUP(freep) uint8_t *code = xcalloc(READ_BYTES, 1);

	for (size_t next = first; next < end;) {
		if (probe_set_state(set, next, NULL) != PROBE_ARMED) {
			next++;
			continue;
		}

		const size_t last = last_in_reach(set, next, end);
		const uint64_t start = sites->items[next].vaddr;
		const ssize_t size = pread(memory_fd, code, sites->items[last].vaddr - start + sizeof(breakpoint_t),
					   (off_t)(start + bias));
		if (size == 0)
			return false;
		/* Code that is not mapped cannot run. */
		next += size < (ssize_t)sizeof(breakpoint_t);
		for (; next <= last && (ssize_t)(sites->items[next].vaddr - start + sizeof(breakpoint_t)) <= size;
		     next++)
			if (!is_breakpoint(code + (sites->items[next].vaddr - start)) &&
			    probe_set_state(set, next, NULL) == PROBE_ARMED)
				vec_push(missing, next);
	}
	return true;
}

bool audit_load(int32_t tid, uint64_t bias, const struct load_subject *subject, struct probe_set *set, size_t first,
		size_t end)
{
	CLEANUP(probe_positions_clear) struct probe_positions missing = { 0 };
	CLEANUP(closep) int memory_fd = audit_open(tid);

	/* After an exec or a dlclose in between, those addresses held something else. */
	if (memory_fd < 0 || !find_missing(memory_fd, bias, set, first, end, &missing) ||
	    (missing.count && !loads_include(tid, subject, bias)))
		return false;
	vec_each(position, &missing)
		probe_set_note_missing(set, *position);
	return true;
}

void audit_scan_stacks(int32_t pid, uint64_t start, uint64_t end, struct code_addresses *found)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };
	CLEANUP(freep) uint64_t *words = xcalloc(READ_BYTES, 1);
	struct procfs_stat stat = { 0 };

	procfs_list_threads(pid, &threads);
	procfs_read_stat(pid, &stat);
	for (size_t i = 0; i < MIN(threads.count, MAX_THREADS); i++) {
		CLEANUP(closep) int memory_fd = audit_open(threads.items[i]);
		/* Of a main thread that is running, the outermost frames will do: samples show the innermost. */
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
	CLEANUP(closep) int memory_fd = audit_open(getpid());
	void *page = mmap(NULL, within + 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, (off_t)(offset - within));

	if (page == MAP_FAILED)
		return false;

	const bool found = !offset || audit_has_breakpoint(memory_fd, (uintptr_t)page + within);
	munmap(page, within + 1);
	return found;
}
