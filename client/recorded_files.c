#include "client/recorded_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "common/base/debug_search.h"
#include "common/base/text/text.h"

/* Anyone can write to /tmp, so there a file must be ours, root's, or that of the recording's or the process's owner. */
static bool may_name(const struct stat *file, const char *input, uint64_t pid)
{
	CLEANUP(freep) char *process = xasprintf("/proc/%d", (int32_t)pid);
	struct stat other;

	return file->st_uid == 0 || file->st_uid == geteuid() ||
	       (stat(input, &other) == 0 && other.st_uid == file->st_uid) ||
	       (stat(process, &other) == 0 && other.st_uid == file->st_uid);
}

/* In the user's tree, beside the recording, and then where the process wrote it, if that was on this host. */
static void offer_jit_file(const char *symfs, const char *input, const json_t *want, json_t *reply, struct fd_list *fds)
{
	CLEANUP(freep) char *path = text_unescape(json_get_text(want, "path"));
	CLEANUP(strings_clear) struct strings paths = { 0 };
	const char *name = text_basename(path);

	if (fnmatch("perf-*.map", name, 0) != 0 && fnmatch("jit-*.dump", name, 0) != 0)
		return;
	if (symfs) {
		vec_push(&paths, xasprintf("%s/%s", symfs, path));
		vec_push(&paths, xasprintf("%s/%s", symfs, name));
	}

	const size_t chosen_by_user = paths.count;
	if (!streq(input, "-"))
		vec_push(&paths, xasprintf("%.*s%s", (int)(text_basename(input) - input), input, name));
	if (json_get_bool(want, "here"))
		vec_push(&paths, xstrdup(path));
	for (size_t i = 0; i < paths.count && !fds->count; i++) {
		CLEANUP(closep)
		int place = open(paths.items[i], O_PATH | O_CLOEXEC | (i < chosen_by_user ? 0 : O_NOFOLLOW));
		struct stat status;

		if (place < 0 || fstat(place, &status) < 0 || !S_ISREG(status.st_mode))
			continue;
		if (i >= chosen_by_user && !may_name(&status, input, json_get_count(want, "pid"))) {
			json_put(reply, "refused", json_text(paths.items[i]));
			continue;
		}

		const int fd = open_regular(fd_link(place).path);
		if (fd >= 0)
			vec_push(fds, fd);
		json_put(reply, "chosen", json_boolean(i < chosen_by_user));
	}
}

/* The end record of an archive lies in its last bytes, before a comment at most. */
static bool is_archive(int fd)
{
	const off_t size = lseek(fd, 0, SEEK_END);
	const size_t tail_size = (size_t)MIN(MAX(size, 0), (off_t)(65 * KIB));
	CLEANUP(freep) char *tail = xcalloc(tail_size + 1, 1);

	return pread_all(fd, tail, tail_size, (uint64_t)size - tail_size) == 0 && memmem(tail, tail_size, "PK\5\6", 4);
}

/* The second descriptor is room for a copy of one member. */
static void offer_archive(const char *symfs, const json_t *want, json_t *reply, struct fd_list *fds)
{
	CLEANUP(freep) char *path = text_unescape(json_get_text(want, "path"));
	CLEANUP(strings_clear) struct strings paths = { 0 };

	if (symfs) {
		vec_push(&paths, xasprintf("%s/%s", symfs, path));
		vec_push(&paths, xasprintf("%s/%s", symfs, text_basename(path)));
	}
	vec_push(&paths, xstrdup(path));
	vec_each(each, &paths) {
		CLEANUP(closep) int elf = open_elf(*each);
		CLEANUP(closep) int fd = elf == -ENOEXEC ? open_regular(*each) : -1;
		const int room = fd >= 0 && is_archive(fd) ? memory_file(NULL, 0) : -1;

		if (room < 0)
			continue;
		vec_push(fds, TAKE_FD(fd));
		vec_push(fds, room);
		json_put(reply, "chosen", json_boolean(each != vec_last(&paths)));
		return;
	}
}

static void offer_kernel(json_t *reply, struct fd_list *fds)
{
	CLEANUP(freep) char *build_id = kernel_build_id();
	const int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);

	json_put(reply, "build_id", json_text(build_id));
	if (fd >= 0)
		vec_push(fds, fd);
}

void recorded_files_offer(const char *symfs, const char *input, const json_t *want, json_t *reply, struct fd_list *fds)
{
	const char *kind = json_get_text(want, "want");

	if (streq(kind, "jit"))
		offer_jit_file(symfs, input, want, reply, fds);
	else if (streq(kind, "archive"))
		offer_archive(symfs, want, reply, fds);
	else if (streq(kind, "kernel"))
		offer_kernel(reply, fds);
}
