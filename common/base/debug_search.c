#include "common/base/debug_search.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "common/base/cursor.h"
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

static char *beside(const char *path, const char *name)
{
	return xasprintf("%.*s%s", (int)(text_basename(path) - path), path, name);
}

static char *below(const char *root, const char *path)
{
	return xasprintf("%s%s%s", root, *root && *path != '/' ? "/" : "", path);
}

/* A relative name starts from the file that holds the DWARF. In .build-id, that is often a link to it. */
static void search_relative(const char *holder, const char *name, struct strings *paths)
{
	CLEANUP(freep) char *real = realpath(holder, NULL);

	vec_push(paths, beside(holder, name));
	if (real)
		vec_push(paths, beside(real, name));
}

static void search_common(const char *root, const struct strings *directories, const char *binary_path,
			  const json_t *want, struct strings *paths)
{
	CLEANUP(freep) char *name = text_unescape(json_get_text(want, "name"));
	CLEANUP(freep) char *link = text_unescape(json_get_text(want, "link"));
	CLEANUP(strings_clear) struct strings holders = { 0 };
	const char *packaged = strstr(name, "/.dwz/");

	debug_search_paths(root, directories, binary_path, json_get_text(want, "common_id"), "", paths);
	vec_push(&holders, below(root, binary_path));
	debug_search_paths(root, directories, binary_path, json_get_text(want, "build_id"), link, &holders);
	if (*name == '/')
		vec_push(paths, below(root, name));
	vec_each(holder, &holders) {
		if (*name != '/')
			search_relative(*holder, name, paths);
		vec_push(paths, beside(*holder, text_basename(name)));
	}
	if (packaged)
		vec_each(directory, directories)
			vec_push(paths, xasprintf("%s%s%s", root, *directory, packaged));
}

/* A build tree may have been copied whole, or its files gathered in one place. */
static void search_split_object(const char *root, const char *binary, const json_t *want, struct strings *paths)
{
	CLEANUP(freep) char *directory = text_unescape(json_get_text(want, "directory"));
	CLEANUP(freep) char *name = text_unescape(json_get_text(want, "name"));
	CLEANUP(freep) char *built = below(*name == '/' ? "" : directory, name);

	vec_push(paths, below(root, built));
	vec_push(paths, beside(binary, name + (*name == '/')));
	vec_push(paths, beside(binary, text_basename(name)));
}

void debug_search_wanted(const char *root, const struct strings *directories, const char *binary_path,
			 const json_t *want, struct strings *paths)
{
	CLEANUP(freep) char *link = text_unescape(json_get_text(want, "link")), *binary = below(root, binary_path);
	const char *kind = json_get_text(want, "want");

	if (streq(kind, "debug"))
		debug_search_paths(root, directories, binary_path, json_get_text(want, "build_id"), link, paths);
	else if (streq(kind, "common"))
		search_common(root, directories, binary_path, want, paths);
	else if (streq(kind, "dwp"))
		vec_push(paths, xasprintf("%s.dwp", binary));
	else if (streq(kind, "dwo"))
		search_split_object(root, binary, want, paths);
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

char *kernel_build_id(void)
{
	CLEANUP(closep) int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	CLEANUP(bytes_clear) struct bytes notes = { 0 };

	if (fd < 0 || read_to_end(fd, MIB, &notes) < 0)
		return xstrdup("");
	for (struct cursor c = cursor_over(notes.items, notes.count); c.left && !c.bad;) {
		uint64_t name_size = cursor_u32(&c), size = cursor_u32(&c), type = cursor_u32(&c);
		const void *name = cursor_take(&c, (name_size + 3) / 4, 4), *id = cursor_take(&c, (size + 3) / 4, 4);

		if (name && id && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0)
			return text_hex(id, size);
	}
	return xstrdup("");
}
