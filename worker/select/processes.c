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
static int find_pids(struct query *query, const struct selector *selector, struct row_ids *ids, struct error *err)
{
	json_auto_t *absent = json_array();
	bool several = selector->pids.count > 1;

	vec_each(pid, &selector->pids) {
		int r = add_family(query, *pid, selector->host, !selector->no_children, ids, err);

		if (r < 0)
			json_array_append_new(absent, json_text(err->message));
		several |= r > 0;
	}
	if (!ids->count)
		return err->code;
	json_array_extend(query->warnings, absent);
	return several;
}

int selector_parse_processes(const struct query *query, struct selector *selector, struct error *err)
{
	json_auto_t *pids = json_get_list(query->params, "pid"), *cgroups = json_get_list(query->params, "cgroup");
	json_t *given;
	size_t i;

	if ((!json_array_size(pids) && json_object_get(query->params, "pid")) ||
	    (!json_array_size(cgroups) && json_object_get(query->params, "cgroup")))
		return error_set(err, -EUSAGE, "an array of pid or cgroup must not be empty");
	json_array_foreach(cgroups, i, given) {
		if (!json_is_string(given))
			return error_set(err, -EUSAGE, "cgroup must be a string, or an array of them");
		vec_push(&selector->cgroups, json_string_value(given));
	}
	json_array_foreach(pids, i, given) {
		json_int_t pid = json_integer_value(given);

		if (!json_is_integer(given) || pid < 0 || pid > INT32_MAX)
			return error_set(err, -EUSAGE, "pid must be a whole number from 0 to %d, or an array of them",
					 INT32_MAX);
		vec_push(&selector->pids, (int32_t)pid);
	}
	for (i = 0; i < CONTAINER_LABELS; i++)
		if (query_get_text(query, container_keys[i], &selector->containers.labels[i], err) < 0)
			return err->code;
	return selector->pids.count ? query_get_bool(query, "no_children", &selector->no_children, err) : 0;
}

int selector_resolve_processes(struct query *query, const struct selector *selector, struct store_filter *filter,
			       struct error *err)
{
	const bool by_pid = selector->pids.count, by_container = container_choice_is_made(&selector->containers);
	int several = 0;

	if (selector->cgroups.count == 1)
		filter->cgroup = selector->cgroups.items[0];
	if (!by_pid && !by_container && selector->cgroups.count < 2)
		return 0;

	struct row_ids *ids = xcalloc(1, sizeof(*ids));
	vec_push(&query->id_lists, ids);
	if (by_pid && (several = find_pids(query, selector, ids, err)) < 0)
		return err->code;
	if (selector->cgroups.count > 1) {
		CLEANUP(row_ids_clear) struct row_ids among = *ids;

		*ids = store_find_in_cgroups(query->store, selector, by_pid ? &among : NULL);
	}
	if (by_container) {
		CLEANUP(row_ids_clear) struct row_ids among = *ids;

		*ids = store_find_in_containers(query->store, &selector->containers,
						by_pid || selector->cgroups.count > 1 ? &among : NULL);
	}
	filter->processes = ids;
	if (by_pid)
		filter->process_id =
			ids->count == 1 ? ids->items[0] : store_leading_process(query->store, ids, several);
	return 0;
}
