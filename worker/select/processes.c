#include "worker/select/processes.h"

#include "common/base/wire/json_list.h"
#include "store/counts/families.h"

/* False also where only the kernel can tell. */
static bool is_target(const json_t *collector, int32_t pid)
{
	const json_t *pids = json_object_get(collector, "pids");

	for (size_t i = 0; i < json_array_size(pids); i++)
		if (json_integer_value(json_array_get(pids, i)) == pid)
			return true;
	return streq(json_get_text(collector, "target"), "host");
}

static int explain_absence(const struct query *query, int32_t pid, bool running, struct error *err)
{
	const json_t *collector = json_object_get(query->daemon, "collector");

	if (!running)
		return error_set(err, -ENOENT, "no process %d was sampled%s; `profctl processes` lists those that were",
				 pid, collector ? ", and none is running" : "");
	if (!is_target(collector, pid))
		return error_set(err, -ENODATA,
				 "process %d has no samples: the daemon samples only the targets in `profctl status`; "
				 "if it is one, give it work and ask again, else try `profctl record --pid %d`",
				 pid, pid);
	return error_set(err, -ENODATA,
			 "process %d has no samples yet: it has used no CPU time; give it work and ask again", pid);
}

/* Returns whether it has sampled descendants, or fails if it has no rows. */
static int add_family(struct query *query, int32_t pid, const char *host, bool with_descendants, struct row_ids *ids,
		      struct error *err)
{
	CLEANUP(freep) char *key = xasprintf("%d", pid);
	const json_t *running = json_object_get(json_object_get(query->daemon, "running_since_ticks"), key);
	struct family family;

	if (!store_find_family(query->store, pid, host, with_descendants, ids, &family))
		return explain_absence(query, pid, running, err);
	if (running && (uint64_t)json_integer_value(running) > family.start_ticks + 1)
		query_warn(query, "the process that has PID %d now has no samples; this is an earlier one", pid);
	if (!host && family.hosts > 1)
		query_warn(query, "several hosts had a process %d, and this is the latest; --host chooses", pid);
	return family.has_descendants;
}

/* Returns whether the rows are of more than one process. */
static int find_pids(struct query *query, const json_t *pids, const char *host, struct row_ids *ids, struct error *err)
{
	json_auto_t *absent = json_array();
	bool no_children = false, several = json_array_size(pids) > 1;
	json_t *given;
	size_t i;

	if (query_get_bool(query, "no_children", &no_children, err) < 0)
		return err->code;
	json_array_foreach(pids, i, given) {
		json_int_t pid = json_integer_value(given);

		if (!json_is_integer(given) || pid < 0 || pid > INT32_MAX)
			return error_set(err, -EUSAGE, "pid must be a whole number from 0 to %d, or an array of them",
					 INT32_MAX);

		int r = add_family(query, (int32_t)pid, host, !no_children, ids, err);
		if (r < 0)
			json_array_append_new(absent, json_text(err->message));
		several |= r > 0;
	}
	if (!ids->count)
		return err->code;
	json_array_extend(query->warnings, absent);
	return several;
}

static int read_cgroups(const json_t *cgroups, struct strings *paths, struct error *err)
{
	for (size_t i = 0; i < json_array_size(cgroups); i++) {
		if (!json_is_string(json_array_get(cgroups, i)))
			return error_set(err, -EUSAGE, "cgroup must be a string, or an array of them");
		vec_push(paths, xstrdup(json_string_value(json_array_get(cgroups, i))));
	}
	return 0;
}

int selector_read_processes(struct query *query, struct store_filter *filter, struct error *err)
{
	json_auto_t *pids = json_get_list(query->params, "pid"), *cgroups = json_get_list(query->params, "cgroup");
	CLEANUP(strings_clear) struct strings paths = { 0 };
	CLEANUP(row_ids_clear) struct row_ids ids = { 0 };
	const bool by_pid = json_array_size(pids);
	int several = 0;

	if ((!by_pid && json_object_get(query->params, "pid")) ||
	    (!json_array_size(cgroups) && json_object_get(query->params, "cgroup")))
		return error_set(err, -EUSAGE, "an array of pid or cgroup must not be empty");
	if (read_cgroups(cgroups, &paths, err) < 0 ||
	    (by_pid && (several = find_pids(query, pids, filter->host, &ids, err)) < 0))
		return err->code;
	if (paths.count == 1)
		filter->cgroup = json_string_value(json_array_get(cgroups, 0));
	if (!by_pid && paths.count < 2)
		return 0;

	struct row_ids *chosen = xcalloc(1, sizeof(*chosen));
	*chosen = paths.count > 1 ? store_find_in_cgroups(query->store, &paths, by_pid ? &ids : NULL)
				  : (struct row_ids){ TAKE(ids.items), ids.count, ids.capacity };
	vec_push(&query->id_lists, chosen);
	filter->processes = chosen;
	if (by_pid)
		filter->process_id =
			chosen->count == 1 ? chosen->items[0] : store_leading_process(query->store, chosen, several);
	return 0;
}
