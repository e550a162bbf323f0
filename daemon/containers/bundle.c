#include "daemon/containers/bundle.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "common/base/io.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"
#include "daemon/containers/node_files.h"

#define MAX_LINKS 40
#define MAX_WORDS 64

/* With systemd it is SLICE:PREFIX:NAME, and the slice a-b.slice lies in a.slice. */
static char *expand_cgroup(const char *given, const char *id)
{
	CLEANUP(freep) char *copy = xstrdup(given);
	char *name = copy, *path = NULL;
	const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");

	if (!name)
		return xasprintf("%s%s", *given == '/' ? "" : "/", *given ? given : id);
	slice = *slice ? slice : "system.slice";
	for (const char *dash = slice; (dash = strchr(dash + 1, '-'));)
		text_append(&path, "/%.*s.slice", (int)(dash - slice), slice);
	text_append(&path, "/%s/%s-%s.scope", slice, prefix, name);
	return path;
}

/* crun's copy of the config is not in the bundle, to which a relative root refers. Its status says where that is. */
static char *find_root(const char *directory, const char *given)
{
	CLEANUP(freep) char *path = xasprintf("%s/status", directory);
	json_auto_t *status = *given == '/' ? NULL : node_read_json(path);

	if (*given == '/')
		return node_path("%s", given);
	if (status)
		return node_path("%s/%s", json_get_text(status, "bundle"), given);
	return xasprintf("%s/%s", directory, given);
}

bool bundle_read(const char *directory, const char *id, struct bundle *ret)
{
	CLEANUP(freep) char *path = xasprintf("%s/config.json", directory);
	json_auto_t *config = node_read_json(path);
	const json_t *process = json_object_get(config, "process"), *variables = json_object_get(process, "env");
	const char *root = json_get_text(json_object_get(config, "root"), "path"), *search_path = "/usr/bin:/bin";

	if (!*root)
		return false;
	for (size_t i = 0; i < json_array_size(variables); i++)
		if (starts_with(json_string_value(json_array_get(variables, i)) ?: "", "PATH="))
			search_path = json_string_value(json_array_get(variables, i)) + strlen("PATH=");
	*ret = (struct bundle){
		.root = find_root(directory, root),
		.cgroup = expand_cgroup(json_get_text(json_object_get(config, "linux"), "cgroupsPath"), id),
		.search_path = xstrndup(search_path, strnlen(search_path, PATH_MAX)),
		.working_directory = xstrdup(json_get_text(process, "cwd")),
	};
	/* The later arguments may be a command for a shell. */
	for (size_t i = 0; i < json_array_size(json_object_get(process, "args")); i++) {
		CLEANUP(freep)
		char *argument = xstrdup(json_string_value(json_array_get(json_object_get(process, "args"), i)) ?: "");

		for (char *rest = argument, *word; (word = strsep(&rest, i ? " \t\n;&|" : ""));)
			if (*word && ret->words.count < MAX_WORDS)
				vec_push(&ret->words, xstrdup(word));
	}
	container_offer(ret->container.id, id);
	node_name_container(&ret->container, config);
	return true;
}

void bundle_clear(struct bundle *bundle)
{
	strings_clear(&bundle->words);
	free(bundle->root);
	free(bundle->cgroup);
	free(bundle->search_path);
	free(bundle->working_directory);
	*bundle = (struct bundle){ 0 };
}

/* Opens one name after the other. At a link it replaces *path with where that leads, and returns -ELOOP. */
static int walk(const char *root, char **path)
{
	CLEANUP(closep) int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (const char *at = *path; fd >= 0 && *(at += strspn(at, "/")); at += strcspn(at, "/")) {
		CLEANUP(freep) char *name = xstrndup(at, strcspn(at, "/"));
		CLEANUP(closep) int directory = fd;
		char link[PATH_MAX] = "";

		fd = streq(name, "..") ? -1 : openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd >= 0 && readlinkat(fd, "", link, sizeof(link) - 1) > 0) {
			CLEANUP(freep) char *old = *path;

			*path = xasprintf("%.*s%s%s", *link == '/' ? 0 : (int)(at - old), old, link, at + strlen(name));
			return -ELOOP;
		}
	}
	return fd < 0 ? -ENOENT : TAKE_FD(fd);
}

/* openat2() would do this, but systemd's RestrictSUIDSGID= forbids it. */
int open_in_root(const char *root, const char *path, char **ret_path)
{
	CLEANUP(freep) char *current = xasprintf("/%s", path);
	int fd = -ELOOP;

	for (int links = 0; fd == -ELOOP && links < MAX_LINKS; links++) {
		text_normalise_path(current);
		fd = walk(root, &current);
	}
	if (fd >= 0 && ret_path)
		*ret_path = TAKE(current);
	return fd;
}

char *bundle_find_program(const struct bundle *bundle, const char *word)
{
	CLEANUP(freep)
	char *places = xstrdup(*word == '/' ? "" : strchr(word, '/') ? bundle->working_directory : bundle->search_path);

	for (char *rest = places, *place; (place = strsep(&rest, ":"));) {
		CLEANUP(freep) char *given = xasprintf("%s/%s", place, word), *path = NULL;
		CLEANUP(closep) int fd = open_in_root(bundle->root, given, &path);
		struct stat status;
		char magic[SELFMAG];

		if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & 0111))
			continue;

		CLEANUP(closep) int contents = open_regular(fd_link(fd).path);
		return pread_all(contents, magic, SELFMAG, 0) == 0 && !memcmp(magic, ELFMAG, SELFMAG) ? TAKE(path)
												      : NULL;
	}
	return NULL;
}
