#include "collector/probes/guard/readers.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "collector/live/procfs.h"
#include "common/base/io.h"
#include "common/base/text/text.h"

/* A reader that keeps the file open is given this long to map it. */
#define GRACE_NS (30 * NS_PER_SECOND)
/* A reader that has read this far, and still has no mapping, is copying it with read(). */
#define STREAMED_BYTES (16 * KIB)
#define STREAMING_NS (400 * NS_PER_MS)
#define MAX_COMMAND_BYTES (2 * MIB)

static bool is_named(int32_t pid, const char *const *prefixes)
{
	struct procfs_stat stat;

	if (!procfs_read_stat(pid, &stat) || stat.state == 'Z')
		return false;
	while (*prefixes && !starts_with(stat.comm, *prefixes))
		prefixes++;
	return *prefixes;
}

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool opener_is_ours(int32_t tid)
{
	struct procfs_stat stat;

	if (tid && syscall(SYS_tgkill, getpid(), tid, 0) == 0)
		return true;
	return procfs_read_stat(procfs_process_of(tid), &stat) &&
	       (stat.parent_pid == getpid() || streq(stat.comm, "profctl") || streq(stat.comm, "profd"));
}

/* The path that a thread is opening, or "" if that cannot be read. The caller frees it. */
static char *path_being_opened(int32_t tid, const struct procfs_call *call)
{
	CLEANUP(closep) int memory_fd = call->number == SYS_openat ? procfs_open_memory(tid) : -1;
	char *path = xcalloc(1, PATH_MAX);

	(void)!pread(memory_fd, path, PATH_MAX - 1, (off_t)call->arguments[1]);
	return path;
}

static bool is_an_argument(int32_t pid, const char *name)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/cmdline", pid);
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	CLEANUP(bytes_clear) struct bytes words = { 0 };

	if (!*name || fd < 0 || read_to_end(fd, MAX_COMMAND_BYTES, &words) < 0)
		return false;
	for (size_t at = strlen((char *)words.items) + 1; at < words.count; at += strlen((char *)words.items + at) + 1)
		if (streq(text_basename((char *)words.items + at), name))
			return true;
	return false;
}

/* As in `git hash-object /usr/bin/git`, under the file's own name or that of a link to it. */
static bool was_told_to_read(int32_t pid, const char *opened, const struct load_subject *subject)
{
	return is_an_argument(pid, text_basename(subject->path)) || is_an_argument(pid, text_basename(opened));
}

/*
 * Whether a process that runs the file's code opens it as input. A process that only looks up its own symbols opens it
 * by its full path.
 */
static bool reads_as_input(int32_t pid, const char *opened, const struct load_subject *subject, bool is_library)
{
	return was_told_to_read(pid, opened, subject) ||
	       (is_library && ((*opened && *opened != '/') ||
			       is_named(pid, NAMES("eu-", "git", "ld.", "llvm-", "mold", "objcopy", "perf", "strip"))));
}

/* These only ever read() what they open to read. To lift the probes for each backup would cost every process memory. */
static bool only_streams(int32_t pid)
{
	struct procfs_stat stat;

	if (!procfs_read_stat(pid, &stat))
		return false;
	for (const char *const *name = NAMES("borg", "cat", "cmp", "cp", "dd", "dpkg", "md5sum", "restic", "rsync",
					     "sha1sum", "sha256sum", "sha512sum", "tar");
	     *name; name++)
		if (streq(stat.comm, *name))
			return true;
	return false;
}

static bool has_load(const struct loads *loads)
{
	vec_each(load, loads)
		if (load->same_inode)
			return true;
	return false;
}

static bool has_view(const struct loads *loads)
{
	vec_each(load, loads)
		if (load->is_view)
			return true;
	return false;
}

enum opener_kind opener_judge(int32_t tid, const struct load_subject *subject, bool is_library, struct reader *ret)
{
	CLEANUP(loads_clear) struct loads loads = { 0 };
	struct procfs_call call;
	const int r = procfs_read_call(tid, &call);

	*ret = (struct reader){ 0 };
	if (r == -EBUSY)
		return OPENER_UNDECIDED;
	if (r < 0)
		return is_library && !tid ? OPENER_START : OPENER_READER;
	if (call.number == SYS_execve || call.number == SYS_execveat)
		return OPENER_START;

	CLEANUP(freep) char *caller = mapped_path_at(tid, call.pc);
	const char *name = text_basename(caller ?: "");
	const bool is_musl = starts_with(name, "ld-musl");
	if (starts_with(name, "ld-") && !is_musl)
		return OPENER_START;

	CLEANUP(freep) char *opened = path_being_opened(tid, &call);
	/* musl's loader is its C library too, and so makes every open. */
	if (is_musl && is_library && !was_told_to_read(tid, opened, subject))
		return OPENER_START;
	ret->pid = procfs_process_of(tid);
	if (opener_is_ours(tid) || (call.number == SYS_openat &&
				    (call.arguments[2] & (O_ACCMODE | O_TRUNC)) == O_RDONLY && only_streams(ret->pid)))
		return OPENER_HARMLESS;
	loads_find(tid, subject, &loads);
	ret->had_load = has_load(&loads);
	/* To lift the probes for a program's look at itself would hide just the code that it runs then. */
	return ret->had_load && !reads_as_input(ret->pid, opened, subject, is_library) ? OPENER_HARMLESS
										       : OPENER_READER;
}

bool is_debugger(int32_t pid)
{
	return is_named(pid, NAMES("gdb", "rust-gdb", "lldb", "dlv"));
}

int32_t debugger_of(int32_t pid)
{
	const int32_t tracer = (int32_t)procfs_status_number(pid, "TracerPid", 10);

	return tracer && !is_named(tracer, NAMES("strace")) ? tracer : 0;
}

/* These load a program as the kernel would, and then read its code to translate it. */
static bool is_emulator(int32_t pid)
{
	CLEANUP(freep) char *link = xasprintf("/proc/%d/exe", pid), *program = realpath(link, NULL);

	return program && (strstr(program, "/valgrind/") ||
			   (starts_with(text_basename(program), "qemu-") && !strstr(program, "/qemu-system")));
}

bool loads_need_true_bytes(int32_t pid, const struct loads *loads)
{
	if (has_load(loads))
		return debugger_of(pid) || is_emulator(pid);
	return has_view(loads) && !opener_is_ours(pid);
}

/* What the descriptors that a process has of the file say. */
struct descriptors {
	bool writes, any_at_start, any_streams;
};

static uint64_t field_of(const char *text, const char *name, int base)
{
	const char *line = strstr(text, name);

	return line ? strtoull(line + strlen(name), NULL, base) : 0;
}

static struct descriptors find_descriptors(int32_t pid, uint64_t inode)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/fdinfo", pid);
	CLEANUP(closedirp) DIR *directory = opendir(path);
	struct descriptors found = { 0 };

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		CLEANUP(freep) char *text = entry->d_name[0] == '.' ? NULL : read_text("%s/%s", path, entry->d_name);

		if (!text || inode_key(field_of(text, "\nino:", 10)) != inode_key(inode))
			continue;
		found.writes |= (field_of(text, "\nflags:", 8) & O_ACCMODE) != O_RDONLY;
		*(field_of(text, "pos:", 10) >= STREAMED_BYTES ? &found.any_streams : &found.any_at_start) = true;
	}
	return found;
}

bool may_map_open_file(int32_t pid, const struct load_subject *subject, const struct stat *file)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/fd", pid);
	CLEANUP(closedirp) DIR *directory = opendir(path);
	CLEANUP(loads_clear) struct loads loads = { 0 };

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		struct statx found;

		/* Its device depends on the overlay through which it was opened. */
		if (statx(dirfd(directory), entry->d_name, AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE, &found) < 0 ||
		    inode_key(found.stx_ino) != inode_key(file->st_ino) || found.stx_size != (uint64_t)file->st_size)
			continue;
		loads_find(pid, subject, &loads);
		return !has_load(&loads) && !opener_is_ours(pid) && !only_streams(pid);
	}
	return false;
}

bool reader_is_active(const struct reader *reader, const struct load_subject *subject)
{
	const int64_t waited_ns = clock_monotonic_ns() - reader->opened_ns;
	CLEANUP(loads_clear) struct loads loads = { 0 };
	struct procfs_stat stat;

	if (!reader->pid)
		return reader->open_files && waited_ns < GRACE_NS;
	if (!procfs_read_stat(reader->pid, &stat) || stat.state == 'Z')
		return false;
	/* A debugger closes the file, and sets its breakpoints when its user says so. */
	if (is_debugger(reader->pid))
		return true;

	/* Descriptors are read before mappings, since the reader may map the file and then close its descriptor. */
	const struct descriptors descriptors =
		reader->open_files ? find_descriptors(reader->pid, subject->file.inode) : (struct descriptors){ 0 };
	loads_find(reader->pid, subject, &loads);
	if (loads_need_true_bytes(reader->pid, &loads))
		return true;
	if (!reader->open_files)
		return false;
	/* A reader that also runs the file may keep its mapping for life, so it gets only the grace period. */
	if (descriptors.writes || (!reader->had_load && (has_view(&loads) || has_load(&loads))))
		return true;
	return waited_ns <
	       (descriptors.any_streams && !descriptors.any_at_start && !has_view(&loads) ? STREAMING_NS : GRACE_NS);
}
