#include "common/base/debug_search.h"

#include <elf.h>
#include <sys/auxv.h>

#include "common/base/io.h"
#include "common/base/text/text.h"

void debug_search_paths(const char *root, const struct strings *directories, const char *binary_path,
			const char *build_id, const char *link, struct strings *paths)
{
	int length = (int)(text_basename(binary_path) - binary_path);

	if (text_is_hex(build_id) && strlen(build_id) > 2)
		vec_each(directory, directories)
			vec_push(paths,
				 xasprintf("%s%s/.build-id/%.2s/%s.debug", root, *directory, build_id, build_id + 2));
	if (!*link || strchr(link, '/'))
		return;
	vec_push(paths, xasprintf("%s%.*s%s", root, length, binary_path, link));
	vec_push(paths, xasprintf("%s%.*s.debug/%s", root, length, binary_path, link));
	vec_each(directory, directories)
		vec_push(paths, xasprintf("%s%s%.*s%s", root, *directory, length, binary_path, link));
}

int open_elf(const char *path)
{
	CLEANUP(closep) int fd = open_regular(path);
	char magic[SELFMAG];

	if (fd < 0)
		return fd;
	if (pread_all(fd, magic, sizeof(magic), 0) < 0 || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	return TAKE_FD(fd);
}

int open_own_vdso(void)
{
	const Elf64_Ehdr *image =
		(const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */

	return image ? memory_file(image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) : -ENOENT;
}
