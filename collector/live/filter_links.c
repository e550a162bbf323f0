#include "collector/live/filter_links.h"

#include <sys/stat.h>

#include "common/base/io.h"
#include "common/base/text/text.h"

/* For one glob. Each series of a window is matched against them all. */
#define MAX_TARGETS 1024
#define MAX_FILE_BYTES (256 * MIB)

static void forget(struct filter_links *links, size_t index)
{
	struct filter_link *link = &links->known.items[index];

	free(link->typed);
	free(link->target);
	memmove(link, link + 1, (--links->known.count - index) * sizeof(*link));
}

void filter_links_clear(struct filter_links *links)
{
	while (links->known.count)
		forget(links, links->known.count - 1);
	vec_clear(&links->known);
}

/* A name such as python3 or redis-server is often that of a link to the program. */
static void add_linked_names(const char *name, struct strings *globs)
{
	static const char *const directories[] = { "/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
						   "/usr/bin",	      "/sbin",		"/bin" };

	/* libz.so.1 leads to libz.so.1.2.13. */
	if (strstr(name, ".so")) {
		vec_push(globs, xasprintf("%s.[0-9]*", name));
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		CLEANUP(freep) char *path = xasprintf("%s/%s", directories[i], name), *target = realpath(path, NULL);

		if (target && !streq(text_basename(target), name))
			vec_push(globs, xstrdup(text_basename(target)));
	}
}

/* Resolves the longest start of the glob that exists, as /bin is of /bin/ssh-*. */
static void add_linked_path(const char *glob, struct strings *globs)
{
	CLEANUP(freep) char *start = xstrdup(glob);

	for (; *start == '/'; *strrchr(start, '/') = '\0') {
		CLEANUP(freep) char *target = realpath(start, NULL);

		if (!target)
			continue;
		if (!streq(target, start))
			vec_push(globs, xasprintf("%s%s", target, glob + strlen(start)));
		return;
	}
}

static void remember(struct filter_links *links, const char *typed, const char *target)
{
	size_t others = 0;
	bool known = false;

	for (size_t i = links->known.count; i-- > 0;) {
		if (!streq(links->known.items[i].typed, typed))
			continue;

		const bool same = streq(links->known.items[i].target, target);
		known |= same;
		if (same || ++others >= MAX_TARGETS)
			forget(links, i);
	}
	vec_push(&links->known, { xstrdup(typed), xstrdup(target) });
	links->unsaved |= !known;
}

static void follow_globs(struct filter_links *links, const struct strings *typed)
{
	vec_each(glob, typed) {
		CLEANUP(strings_clear) struct strings targets = { 0 };

		if (strchr(*glob, '/'))
			add_linked_path(*glob, &targets);
		else
			add_linked_names(*glob, &targets);
		vec_each(target, &targets)
			remember(links, *glob, *target);
	}
}

static bool has_glob(const struct strings *globs, const char *wanted)
{
	vec_each(glob, globs)
		if (streq(*glob, wanted))
			return true;
	return false;
}

void filter_links_follow(struct filter_links *links, const struct filter *filter)
{
	for (size_t i = links->known.count; i-- > 0;) {
		const char *typed = links->known.items[i].typed;

		if (!has_glob(&filter->include.binaries, typed) && !has_glob(&filter->exclude.binaries, typed)) {
			forget(links, i);
			links->unsaved = true;
		}
	}
	follow_globs(links, &filter->include.binaries);
	follow_globs(links, &filter->exclude.binaries);
}

struct strings filter_links_expand(const struct filter_links *links, const struct strings *typed)
{
	struct strings globs = { 0 };

	vec_each(glob, typed)
		vec_push(&globs, xstrdup(*glob));
	vec_each(link, &links->known)
		if (has_glob(typed, link->typed))
			vec_push(&globs, xstrdup(link->target));
	return globs;
}

/* The file has each glob and its target in turn. Each ends in a NUL, since a path may hold any other byte. */
int filter_links_load(struct filter_links *links, const char *path, struct error *err)
{
	CLEANUP(bytes_clear) struct bytes content = { 0 };
	CLEANUP(closep) int fd = open_regular(path);

	if (fd == -ENOENT)
		return 0;

	int r = fd < 0 ? fd : read_to_end(fd, MAX_FILE_BYTES, &content);
	if (r < 0)
		return error_set(err, r, "cannot read %s: %m; repair it, or delete it to forget where links have led",
				 path);
	for (size_t at = 0; at < content.count;) {
		const char *typed = (const char *)content.items + at;

		at += strlen(typed) + 1;
		if (at >= content.count)
			break;

		const char *target = (const char *)content.items + at;
		at += strlen(target) + 1;
		vec_push(&links->known, { xstrdup(typed), xstrdup(target) });
	}
	return 0;
}

int filter_links_save(struct filter_links *links, const char *path, struct error *err)
{
	CLEANUP(output_clear) struct output output = { 0 };

	if (!links->unsaved)
		return 0;
	if (!links->known.count) {
		unlink(path);
	} else {
		if (output_open(&output, path, err) < 0)
			return err->code;
		fchmod(fileno(output.file), 0600);
		vec_each(link, &links->known)
			fprintf(output.file, "%s%c%s%c", link->typed, '\0', link->target, '\0');
		if (output_commit(&output, err) < 0)
			return err->code;
	}
	links->unsaved = false;
	return 0;
}
