#include "daemon/watch/targets/watch_target.h"

#include <ctype.h>
#include <elf.h>
#include <fnmatch.h>

#include "collector/live/sampler/target.h"
#include "collector/live/task_scan.h"
#include "common/base/map.h"
#include "common/base/text/text.h"
#include "daemon/file_status.h"

#define MIN_PAUSE_NS (2 * NS_PER_SECOND)
/* A search is followed by a pause of this many times its CPU time. */
#define PAUSE_FACTOR 500
#define MAX_DEPTH 8

static const char *const kinds[WATCH_TARGET_KINDS] = {
	"unit:", "cgroup:", "pid:", "directory:", "container:", "image:"
};

struct search {
	const struct watch_target *target;
	char *service;	 /* "postgresql" for postgresql@15-main.service, or NULL */
	struct map seen; /* a set of the paths that were judged */
	struct found_files found;
};

bool path_is_listed(const struct strings *paths, const char *path)
{
	vec_each(listed, paths)
		if (streq(*listed, path))
			return true;
	return false;
}

void found_files_clear(struct found_files *found)
{
	strings_clear(&found->own);
	strings_clear(&found->left_out);
}

static char *spell(enum watch_target_kind kind, const char *value)
{
	CLEANUP(freep) char *mount = kind == WATCH_CGROUP ? perf_cgroup_mount() : NULL;
	CLEANUP(freep) char *as_cgroup = xasprintf("/%s", value), *unit = cgroup_unit(as_cgroup);
	int length = (int)strlen(value);

	while (length && value[length - 1] == '/')
		length--;
	if (kind == WATCH_UNIT)
		return strchr(value, '/') || !length ? NULL : xasprintf("unit:%s%s", value, unit ? "" : ".service");
	if (kind == WATCH_CONTAINER || kind == WATCH_IMAGE)
		return length ? xasprintf("%s%s", kinds[kind], value) : NULL;
	if (!length || (kind == WATCH_DIRECTORY && *value != '/') ||
	    (kind == WATCH_PID && (length > 9 || value[strspn(value, "0123456789")])))
		return NULL;
	if (mount && !starts_with(value, "/sys/fs/cgroup") && !starts_with(value, mount))
		return xasprintf("cgroup:%s%s%.*s", mount, *value == '/' ? "" : "/", length, value);
	return xasprintf("%s%.*s", kinds[kind], length, value);
}

static size_t mount_length(const char *cgroup)
{
	CLEANUP(freep) char *mount = perf_cgroup_mount();

	return strlen(mount && starts_with(cgroup, mount)     ? mount
		      : starts_with(cgroup, "/sys/fs/cgroup") ? "/sys/fs/cgroup"
							      : "");
}

int watch_target_new(const char *name, struct watch_target **ret, struct error *err)
{
	for (enum watch_target_kind kind = 0; kind < WATCH_TARGET_KINDS && !strchr(name, '\n'); kind++) {
		char *spelled = starts_with(name, kinds[kind]) ? spell(kind, name + strlen(kinds[kind])) : NULL;

		if (!spelled)
			continue;
		*ret = xcalloc(1, sizeof(**ret));
		**ret = (struct watch_target){ .kind = kind, .name = spelled, .value = spelled + strlen(kinds[kind]) };
		(*ret)->mount_length = kind == WATCH_CGROUP ? mount_length((*ret)->value) : 0;
		return 0;
	}
	return error_set(err, -EUSAGE, "cannot watch '%s'; give a unit, a PID, or a cgroup or directory below the root",
			 name);
}

void watch_target_free(struct watch_target *target)
{
	if (!target)
		return;
	strings_clear(&target->paths);
	strings_clear(&target->contained_paths);
	free(target->settings.suspension);
	free(target->name);
	free(target);
}

static int32_t pid_of(const struct watch_target *target)
{
	return (int32_t)strtol(target->value, NULL, 10);
}

int watch_target_attach(struct watch_target *target, struct error *err)
{
	CLEANUP(freep)
	char *inside = xasprintf("%s/%s", target->value, target->kind == WATCH_CGROUP ? "cgroup.procs" : ".");
	struct procfs_stat process;

	if (target->kind == WATCH_PID) {
		if (!procfs_read_stat(pid_of(target), &process))
			return error_set(err, -ESRCH, "cannot watch %s: there is no such process", target->name);
		target->start_ticks = process.start_ticks;
	} else if ((target->kind == WATCH_CGROUP || target->kind == WATCH_DIRECTORY) && access(inside, R_OK) < 0) {
		return error_set(err, -errno, "cannot watch %s: %m; give a path that the daemon can read",
				 target->name);
	}
	return 0;
}

/* The service's name itself, or that with a "d" or with something other than a letter after it. */
static bool bears_name(const char *text, const char *service)
{
	if (!service || !starts_with(text, service))
		return false;
	text += strlen(service);
	return !isalpha((unsigned char)text[*text == 'd']);
}

bool path_is_own(const char *path, const char *service)
{
	static const char *const shared[] = { "usr",   "bin",	  "sbin",  "lib", "lib32",
					      "lib64", "libexec", "local", "nix", "snap" };
	const char *rest = path;

	for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
		if (starts_with(rest + 1, shared[i]) && rest[1 + strlen(shared[i])] == '/') {
			rest += 1 + strlen(shared[i]);
			i = SIZE_MAX; /* the next name is compared with all again */
		}
	}
	if (rest == path)
		return true;
	/* What lies in another's folder, such as a module of PAM or Python, is not the service's, whatever its name. */
	if (!fnmatch("/*-linux-*/*", rest, FNM_PATHNAME | FNM_LEADING_DIR))
		rest = strchr(rest + 1, '/');
	return bears_name(rest + 1, service);
}

static bool is_own(const struct search *search, const char *path)
{
	return path_is_own(path, search->service);
}

static bool is_new(struct search *search, const char *path)
{
	return !map_put(&search->seen, hash_text(path), search);
}

static bool is_elf(const char *path)
{
	CLEANUP(closep) int fd = open_regular(path);
	char magic[SELFMAG];

	return fd >= 0 && pread_all(fd, magic, SELFMAG, 0) == 0 && !memcmp(magic, ELFMAG, SELFMAG);
}

static bool is_plug_in(const char *name)
{
	return !fnmatch("*.so", name, 0) && !starts_with(name, "lib");
}

/* Links are not followed, as they may lead to the system's files. */
static void search_directory(struct search *search, const char *path, unsigned depth)
{
	const bool is_named = search->target->kind == WATCH_DIRECTORY;
	CLEANUP(closedirp) DIR *directory = opendir(path);
	struct stat status;

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		CLEANUP(freep) char *child = xasprintf("%s/%s", path, entry->d_name);

		if (*entry->d_name == '.' || lstat(child, &status) < 0)
			continue;
		if (S_ISDIR(status.st_mode) && is_named && depth < MAX_DEPTH)
			search_directory(search, child, depth + 1);
		else if (S_ISREG(status.st_mode) &&
			 (is_named ? status.st_mode & 0111 || strstr(entry->d_name, ".so")
				   : is_plug_in(entry->d_name) && is_own(search, child)) &&
			 is_new(search, child) && is_elf(child))
			vec_push(&search->found.own, TAKE(child));
	}
}

static bool is_same_file(const char *path, const char *other)
{
	struct stat a, b;

	return stat(path, &a) == 0 && stat(other, &b) == 0 && same_inode(&a, &b);
}

/* The path that it was started by is preferred, since that may go through a link which deploys move. */
static void search_program(struct search *search, int32_t pid, const char *link, const char *path)
{
	CLEANUP(freep) char *command = read_text("/proc/%d/cmdline", pid);
	const bool by_command =
		command && *command == '/' && !starts_with(command, "/proc/") && is_same_file(command, link);

	if (!is_new(search, path))
		return;
	if (!(is_own(search, path) || (by_command && bears_name(text_basename(command), search->service))) ||
	    !is_same_file(path, link))
		vec_push(&search->found.left_out, xstrdup(path));
	else if (!by_command || streq(command, path) || is_new(search, command))
		vec_push(&search->found.own, xstrdup(by_command ? command : path));
}

static void search_library(struct search *search, int32_t pid, const char *path)
{
	CLEANUP(freep) char *theirs = xasprintf("/proc/%d/root%s", pid, path);
	const char *name = text_basename(path);

	if (!is_own(search, path) || !is_same_file(path, theirs))
		return;
	if (is_new(search, path) && is_elf(path))
		vec_push(&search->found.own, xstrdup(path));

	CLEANUP(freep) char *directory = xstrndup(path, (size_t)(name - path) - 1);
	if (is_plug_in(name) && is_new(search, directory))
		search_directory(search, directory, 0);
}

static void search_process(struct search *search, int32_t pid)
{
	CLEANUP(freep) char *link = xasprintf("/proc/%d/exe", pid), *maps = read_text("/proc/%d/maps", pid);
	char program[PATH_MAX] = "";
	struct maps_line line;

	if (readlink(link, program, sizeof(program) - 1) <= 0 || *program != '/')
		return;
	search_program(search, pid, link, program);
	for (char *rest = maps, *text; (text = strsep(&rest, "\n"));)
		if (task_scan_parse_line(text, &line) && line.executable && *line.mmap.path == '/' &&
		    !streq(line.mmap.path, program))
			search_library(search, pid, line.mmap.path);
}

static void list_unit(const char *name, struct id_list *pids)
{
	CLEANUP(id_list_clear) struct id_list all = { 0 };

	procfs_list_processes(&all);
	vec_each(pid, &all) {
		CLEANUP(freep) char *cgroup = procfs_read_cgroup(*pid), *unit = cgroup_unit(cgroup);

		if (unit && streq(unit, name))
			vec_push(pids, *pid);
	}
}

static void list_family(const struct watch_target *target, struct id_list *pids)
{
	struct procfs_stat process;

	if (target->start_ticks && procfs_read_stat(pid_of(target), &process) &&
	    process.start_ticks == target->start_ticks)
		vec_push(pids, pid_of(target));
	for (size_t i = 0; i < pids->count; i++)
		procfs_list_children(pids->items[i], pids);
}

static int64_t thread_cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return timespec_ns(now);
}

struct found_files watch_target_search(struct watch_target *target)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	const int64_t began_ns = thread_cpu_ns();
	const char *name = text_basename(target->value);
	struct search search = { .target = target };

	if (!fnmatch("?*.service", name, 0))
		search.service = xstrndup(name, MIN(strcspn(name, "@"), strlen(name) - strlen(".service")));
	vec_each(path, &target->paths)
		is_new(&search, *path);
	if (target->kind == WATCH_UNIT)
		list_unit(target->value, &pids);
	else if (target->kind == WATCH_CGROUP)
		procfs_list_cgroup(target->value, &pids);
	else if (target->kind == WATCH_PID)
		list_family(target, &pids);
	else if (target->kind == WATCH_DIRECTORY)
		search_directory(&search, target->value, 0);
	vec_each(pid, &pids)
		search_process(&search, *pid);
	free(search.service);
	map_clear(&search.seen);
	target->next_search_ns = clock_monotonic_ns() + MAX(MIN_PAUSE_NS, PAUSE_FACTOR * (thread_cpu_ns() - began_ns));
	return search.found;
}
