#include "daemon/watch/route.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/base/io.h"
#include "daemon/file_status.h"

#define MAX_LINKS 16
/* Only this many of the newest releases beside the current one are guarded. */
#define MAX_RELEASES 16

struct tracing {
	struct route *route;
	int64_t since_ns;
	unsigned links;
};

void route_clear(struct route *route)
{
	strings_clear(&route->ancestors);
	strings_clear(&route->changing);
	strings_clear(&route->starting);
	strings_clear(&route->names);
	strings_clear(&route->releases);
	free(TAKE(route->directory));
}

static void add(struct strings *list, const char *text)
{
	vec_each(known, list)
		if (streq(*known, text))
			return;
	vec_push(list, xstrdup(text));
}

/* A link such as /proc/PID/root does not lead where its text says, so only the kernel can follow it. */
static bool is_plain_link(const char *directory, const struct stat *status)
{
	struct statfs system;

	return S_ISLNK(status->st_mode) && statfs(directory, &system) == 0 && system.f_type != PROC_SUPER_MAGIC;
}

struct release {
	char *path;
	int64_t changed_ns;
};

static int compare_releases(const void *left, const void *right)
{
	return COMPARE(((const struct release *)right)->changed_ns, ((const struct release *)left)->changed_ns);
}

static void trace(struct tracing *tracing, const char *start, const char *rest, bool is_current);

/* A link such as current -> releases/41 is about to lead to releases/42, which may be started in the same moment. */
static void trace_releases(struct tracing *tracing, const char *link, const char *rest)
{
	CLEANUP(freep) char *parent = xasprintf("%s/../", link);
	CLEANUP(closedirp) DIR *directory = opendir(parent);
	VEC(struct release) releases = { 0 };
	struct stat status;

	add(&tracing->route->changing, parent);
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		CLEANUP(freep)
		char *path = xasprintf("%s%s/", parent, entry->d_name), *file = xasprintf("%s%s", path, rest);

		if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && !streq(entry->d_name, ".") &&
		    !streq(entry->d_name, "..") && stat(path, &status) == 0 &&
		    (timespec_ns(status.st_ctim) > tracing->since_ns || access(file, F_OK) == 0))
			vec_push(&releases, { TAKE(path), timespec_ns(status.st_ctim) });
	}
	vec_sort(&releases, compare_releases);
	vec_each(release, &releases) {
		if (release - releases.items < MAX_RELEASES)
			trace(tracing, release->path, rest, false);
		free(release->path);
	}
	vec_clear(&releases);
}

static void trace_link(struct tracing *tracing, const char *directory, const char *link, const char *rest,
		       bool is_current)
{
	char target[PATH_MAX] = "";

	add(&tracing->route->changing, directory);
	if (tracing->links++ >= MAX_LINKS || readlink(link, target, sizeof(target) - 1) <= 0)
		return;

	CLEANUP(freep) char *onward = xasprintf("%s%s%s", target, *rest ? "/" : "", rest);
	trace(tracing, *target == '/' ? "/" : directory, onward, is_current);
	if (*rest && is_current)
		trace_releases(tracing, link, rest);
}

/* `start` is a directory, with a slash at its end. */
static void trace(struct tracing *tracing, const char *start, const char *rest, bool is_current)
{
	CLEANUP(freep) char *directory = xstrdup(start);
	struct route *route = tracing->route;
	struct stat status;

	while (*(rest += strspn(rest, "/"))) {
		CLEANUP(freep) char *name = xstrndup(rest, strcspn(rest, "/"));
		CLEANUP(freep) char *path = xasprintf("%s%s", directory, name);
		const bool exists = lstat(path, &status) == 0;

		rest += strlen(name);
		rest += strspn(rest, "/");
		if (!exists || !*rest)
			add(&route->changing, directory);
		if (!*rest) {
			add(&route->starting, directory);
			add(&route->names, name);
		}
		if (exists && is_plain_link(directory, &status)) {
			trace_link(tracing, directory, path, rest, is_current);
			return;
		}
		if (!*rest && !is_current)
			add(&route->releases, path);
		else if (!*rest && exists)
			route->directory = TAKE(directory);
		if (!exists || !*rest)
			return;
		free(directory);
		directory = xasprintf("%s/", path);
		if (is_current)
			add(&route->ancestors, directory);
	}
}

struct route route_find(const char *path, int64_t since_ns)
{
	struct route route = { 0 };

	trace(&(struct tracing){ &route, since_ns }, "/", path, true);
	return route;
}
