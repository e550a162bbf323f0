#include "daemon/server/running.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "collector/live/procfs.h"
#include "common/base/map.h"
#include "common/base/text/text.h"
#include "common/base/wire/json_list.h"
#include "daemon/containers/node_files.h"

static bool is_in_unit(const char *cgroup, const char *wanted)
{
	CLEANUP(freep) char *unit = cgroup_unit(cgroup);

	if (!unit || !starts_with(unit, wanted))
		return false;

	const char *rest = unit + strlen(wanted);
	return !*rest || streq(rest, ".service") || streq(rest, ".scope");
}

static bool is_in_cgroup(const char *cgroup, const char *wanted)
{
	size_t length = strlen(wanted);

	while (length && wanted[length - 1] == '/')
		length--;
	return strncmp(cgroup, wanted, length) == 0 && (!cgroup[length] || cgroup[length] == '/');
}

static bool is_in_any_cgroup(const char *cgroup, const json_t *wanted)
{
	for (size_t i = 0; i < json_array_size(wanted); i++)
		if (is_in_cgroup(cgroup, json_string_value(json_array_get(wanted, i)) ?: ""))
			return true;
	return !json_array_size(wanted);
}

static struct container_choice choose_containers(const json_t *params)
{
	struct container_choice choice;

	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		choice.labels[i] = json_string_value(json_object_get(params, container_keys[i]));
	return choice;
}

static bool is_in_container(int32_t pid, const struct container_choice *choice)
{
	CLEANUP(freep) char *cgroup = procfs_read_cgroup(pid);
	CLEANUP(freep) struct container *container = cgroup ? node_find_container(cgroup) : NULL;

	return container && container_is_chosen(container, choice);
}

static bool fits(int32_t pid, const json_t *params)
{
	const char *comm = json_get_text(params, "comm"), *unit = json_get_text(params, "unit");
	json_auto_t *cgroups = json_get_list(params, "cgroup");
	const struct container_choice containers = choose_containers(params);
	struct procfs_stat status;

	if (!procfs_read_stat(pid, &status) ||
	    (container_choice_is_made(&containers) && !is_in_container(pid, &containers)))
		return false;

	CLEANUP(freep) char *its_comm = text_inert(status.comm);
	if (*comm && !streq(comm, its_comm))
		return false;
	if (!*unit && !json_array_size(cgroups))
		return true;

	CLEANUP(freep) char *raw = procfs_read_cgroup(pid), *its_cgroup = text_inert(raw ?: "");
	return raw && (!*unit || is_in_unit(its_cgroup, unit)) && is_in_any_cgroup(its_cgroup, cgroups);
}

static void list_named(const json_t *params, struct id_list *pids)
{
	json_auto_t *named = json_get_list(params, "pid");

	for (size_t i = 0; i < json_array_size(named); i++) {
		json_int_t pid = json_integer_value(json_array_get(named, i));

		if (pid > 0 && pid <= INT32_MAX)
			vec_push(pids, (int32_t)pid);
	}
}

static void add_descendants(struct id_list *pids)
{
	CLEANUP(map_clear) struct map visited = { 0 };

	for (size_t i = 0; i < pids->count; i++)
		if (!map_put(&visited, (uint32_t)pids->items[i], pids))
			procfs_list_children(pids->items[i], pids);
}

json_t *running_start_times(const json_t *params)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	json_t *times = json_object();
	struct procfs_stat status;

	list_named(params, &pids);
	vec_each(pid, &pids) {
		CLEANUP(freep) char *key = xasprintf("%d", *pid);

		if (procfs_read_stat(*pid, &status))
			json_put(times, key, json_count(status.start_ticks));
	}
	return times;
}

json_t *running_programs(const json_t *params)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	CLEANUP(map_clear) struct map files = { 0 };
	const struct container_choice containers = choose_containers(params);
	json_t *found = json_array();

	list_named(params, &pids);
	if (!json_get_bool(params, "no_children"))
		add_descendants(&pids);
	if (!json_object_get(params, "pid") &&
	    (*json_get_text(params, "comm") || *json_get_text(params, "unit") || json_object_get(params, "cgroup") ||
	     container_choice_is_made(&containers)))
		procfs_list_processes(&pids);
	vec_each(pid, &pids) {
		CLEANUP(freep) char *path = xasprintf("/proc/%d/exe", *pid);
		struct stat status;

		if (fits(*pid, params) && stat(path, &status) == 0 &&
		    !map_put(&files, hash_word(status.st_dev) ^ status.st_ino, found))
			json_array_append_new(found, json_integer(*pid));
	}
	return found;
}

void running_provide(const json_t *pids, const json_t *want, struct fd_list *files)
{
	for (size_t i = 0; i < json_array_size(pids); i++) {
		if (!json_equal(json_array_get(pids, i), json_object_get(want, "pid")))
			continue;

		CLEANUP(freep) char *path = xasprintf("/proc/%d/exe", (int)json_get_count(want, "pid"));
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		if (fd >= 0)
			vec_push(files, fd);
	}
}
