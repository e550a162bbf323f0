#include "daemon/watch/dry_run.h"

#include <fcntl.h>
#include <sys/fanotify.h>

#include "collector/probes/probe_access.h"
#include "daemon/containers/bundle.h"
#include "daemon/watch/targets/scout.h"

static uint64_t count_processes(int fd, struct file_id id, const struct code_map *code)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	CLEANUP(freep) char *path = mapped_file_path(fd);
	uint64_t count = 0;

	procfs_list_processes(&pids);
	vec_each(pid, &pids) {
		CLEANUP(loads_clear) struct loads loads = { 0 };
		bool has_it = false;

		loads_find(*pid, &(struct load_subject){ code, id, path }, &loads);
		vec_each(load, &loads)
			has_it |= load->same_inode && !load->is_view;
		count += has_it && !holder_is_ours(*pid);
	}
	return count;
}

static int check_gate(struct error *err)
{
	CLEANUP(closep) int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY);

	return fd >= 0 ? 0
		       : error_set(err, -errno,
				   "readers of the file cannot be kept from the probes (fanotify: %m); give profd "
				   "CAP_SYS_ADMIN, or add --unprotected");
}

static int forecast(const struct monitor *monitor, const char *path, int fd, struct dry_request request, json_t *row,
		    struct error *err)
{
	const struct watch_config *limits = monitor->setup.config;
	CLEANUP(plan_clear) struct probe_plan plan = { .lines = request.lines };
	const uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t armed = 0, blocks = 0, bytes = 0, last_page = UINT64_MAX;
	struct file_id id;

	if (fd < 0)
		return error_set(err, fd, "it cannot be opened: %m");
	if (file_is_open_for_writing(fd))
		return error_set(err, -ETXTBSY, "it is open for writing; try again when it is complete");
	if (plan_make(&monitor->context.planner, fd, path, monitor->context.cancel_fd, &plan, err) < 0 ||
	    mapped_file_id(fd, &id, err) < 0)
		return err->code;
	vec_each(probe, &plan.probes) {
		if (probe->ran && !request.rearm)
			continue;
		*(probe->is_block ? &blocks : &armed) += 1;
		bytes += probe->place.file_offset / page_bytes != last_page ? page_bytes : 0;
		last_page = probe->place.file_offset / page_bytes;
	}

	const uint64_t processes = count_processes(fd, id, &plan.file.code);
	json_put(row, "armed", json_count(armed));
	json_put(row, "known", json_count(plan.entries.count - armed));
	json_put(row, "unwatchable", json_count(plan.file.unwatchable));
	json_put(row, "blocks", json_count(blocks));
	json_put(row, "processes", json_count(processes));
	json_put(row, "process_memory_bytes", json_count(bytes));
	json_put(row, "arming_ns", json_integer(probes_arming_ns((armed + blocks) / plan.slices)));
	json_put(row, "start_ns", json_count((armed + blocks) * (uint64_t)shares_probe_ns()));
	json_put(row, "shares", json_count(plan.lines ? 1 : (MAX(armed, 1) - 1) / shares_probes_for(limits, 0) + 1));
	if (probes_check(err) < 0 || (!request.unprotected && !limits->unprotected && check_gate(err) < 0))
		return err->code;
	return budget_check(&(struct budget){ limits }, &(struct probe_costs){ .memory_bytes = bytes * processes }, 0,
			    err) == WATCH_ARMED
		       ? 0
		       : err->code;
}

static void add_row(const struct monitor *monitor, const char *path, int fd, struct dry_request request, json_t *rows)
{
	json_t *row = json_pack("{so}", "path", json_text(path));
	struct error why;

	json_put(row, "refusal", json_text(forecast(monitor, path, fd, request, row, &why) < 0 ? why.message : NULL));
	json_array_append_new(rows, row);
}

void dry_run_file(const struct monitor *monitor, const char *path, int fd, struct dry_request request, json_t *result)
{
	json_put(result, "planned", json_array());
	json_put(result, "warnings", json_array());
	add_row(monitor, path, fd, request, json_object_get(result, "planned"));
}

/* One row for each path, from the first container that has it. */
static void add_contained_rows(const struct monitor *monitor, struct watch_target *target, struct dry_request request,
			       json_t *rows)
{
	CLEANUP(instances_clear) struct instances instances = scout_preview(target);

	vec_each(instance, &instances) {
		if (path_is_listed(&target->contained_paths, instance->path))
			continue;

		CLEANUP(closep) int found = open_in_root(instance->root, instance->path, NULL);
		CLEANUP(closep) int fd = found < 0 ? found : open_regular(fd_link(found).path);
		add_row(monitor, instance->path, fd, request, rows);
		vec_push(&target->contained_paths, xstrdup(instance->path));
	}
}

int dry_run_target(const struct monitor *monitor, const char *name, struct dry_request request, json_t *result,
		   struct error *err)
{
	CLEANUP(watch_target_freep) struct watch_target *target = NULL;

	if (watch_target_new(name, &target, err) < 0 || watch_target_attach(target, err) < 0)
		return err->code;

	CLEANUP(found_files_clear) struct found_files found = watch_target_search(target);
	json_t *rows = json_array(), *warnings = json_array();
	json_put(result, "planned", rows);
	json_put(result, "warnings", warnings);
	vec_each(path, &found.own) {
		CLEANUP(closep) int fd = open_regular(*path);

		add_row(monitor, *path, fd, request, rows);
	}
	add_contained_rows(monitor, target, request, rows);
	vec_each(path, &found.left_out)
		json_array_append_new(warnings, json_textf("%s would be left out; to watch it, name it", *path));
	if (!json_array_size(rows))
		json_array_append_new(warnings, json_textf("%s has no files of its own now", target->name));
	return 0;
}
