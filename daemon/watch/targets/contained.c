#include "daemon/watch/targets/contained.h"

#include "collector/live/task_scan.h"
#include "collector/probes/guard/overlay.h"
#include "common/base/text/text.h"
#include "daemon/containers/bundle.h"
#include "daemon/containers/node_files.h"

#define MAX_PATHS 256 /* of one target */
#define MIN_SEARCH_PAUSE_NS (5 * NS_PER_SECOND)
#define SEARCH_PAUSE_FACTOR 500

struct taken_instance {
	char *target, *path;
	struct stat status, in_layer;
	struct error problem;
	int64_t retry_ns;
	bool owes_start; /* it was armed for this container, and the gate has not heard that start yet */
};

static struct watch_target *find_target(const struct contained *contained, const char *name)
{
	vec_each(target, contained->targets)
		if (streq((*target)->name, name))
			return *target;
	return NULL;
}

static struct watched_path *find_watch(const struct contained *contained, const char *target, const char *path)
{
	vec_each(watch, contained->watches)
		if (streq((*watch)->contained_in ?: "", target) && streq((*watch)->path, path))
			return *watch;
	return NULL;
}

static void note(const struct contained *contained, const struct watched_path *watch, enum watch_change_kind kind)
{
	CLEANUP(freep) char *name = watched_path_stored_name(watch);

	if (contained->monitor->setup.lasts)
		journal_note_watch(&contained->monitor->journal, name, kind, &watch->settings);
}

static bool learn(struct watch_target *target, const char *path)
{
	if (target->contained_paths.count < MAX_PATHS && !path_is_listed(&target->contained_paths, path))
		vec_push(&target->contained_paths, xstrdup(path));
	return path_is_listed(&target->contained_paths, path);
}

static struct watched_path *add_watch(struct contained *contained, const struct watch_target *target, const char *path)
{
	struct watched_path *watch = xcalloc(1, sizeof(*watch));
	const struct journal *journal = &contained->monitor->journal;

	*watch = (struct watched_path){ .path = xstrdup(path),
					.contained_in = xstrdup(target->name),
					.resumed = !contained->has_looked };

	CLEANUP(freep) char *name = watched_path_stored_name(watch);
	pthread_mutex_unlock(&contained->monitor->lock);
	store_begin(journal->store, STORE_READ);
	watch->last = store_last_watched_at(journal->store, path, journal->origin_id);
	watch->settings = store_read_watch_settings(journal->store, name);
	store_end(journal->store, NULL);
	pthread_mutex_lock(&contained->monitor->lock);
	watch->settings.lines = target->settings.lines;
	watch->settings.unprotected = target->settings.unprotected;
	vec_push(contained->watches, watch);
	note(contained, watch, WATCH_ADDED);
	return watch;
}

static struct watched_file *find_file(const struct watched_path *watch, const struct stat *status)
{
	vec_each(file, &watch->files)
		if (!(*file)->spoiled && same_inode(&(*file)->status, status))
			return *file;
	return NULL;
}

static int open_in_layer(const struct instance *instance, struct stat *ret_status, struct error *err)
{
	CLEANUP(closep) int seen = open_in_root(instance->root, instance->path, NULL);
	CLEANUP(closep) int real = is_on_overlay(seen) ? overlay_open_real(seen) : TAKE_FD(seen);
	CLEANUP(closep) int fd = real < 0 ? real : open_regular(fd_link(real).path);

	if (fd >= 0 && fstat(fd, ret_status) == 0)
		return TAKE_FD(fd);
	return error_set(err, -EXDEV, "profd cannot open it in the layers of %s; run profd on the container's host",
			 instance->root);
}

static void arm_instance(struct contained *contained, struct watched_path *watch, const struct instance *instance,
			 struct taken_instance *taken)
{
	struct monitor *monitor = contained->monitor;
	/* Where the whole host is sampled, the collector hears of every start. */
	const bool needs_gate = contained->has_looked && !target_is_host(monitor->context.holders.scope);

	pthread_mutex_unlock(&monitor->lock);
	CLEANUP(closep) int fd = open_in_layer(instance, &taken->in_layer, &taken->problem);
	pthread_mutex_lock(&monitor->lock);
	taken->status = instance->status;
	taken->retry_ns = clock_monotonic_ns() + monitor->setup.config->retry_ns;
	if (fd < 0)
		return;
	taken->problem.code = 0;
	taken->owes_start |=
		needs_gate && instance->guarded && instance->is_entry && !find_file(watch, &taken->in_layer);
	watch->followed_ns = instance->since_ns;
	watch->unguarded = needs_gate && !instance->guarded;
	watched_path_point_at(monitor, watch, fd, false, &taken->problem);
}

static uint64_t instance_key(const struct instance *instance)
{
	return hash_word(hash_word(hash_text(instance->target)) ^ hash_text(instance->root)) ^
	       hash_text(instance->path) ^ (uint64_t)instance->since_ns;
}

/* Returns NULL if the instance gets no probes. */
static struct taken_instance *take_instance(struct contained *contained, const struct instance *instance)
{
	struct watch_target *target = find_target(contained, instance->target);

	if (!learn(target, instance->path))
		return NULL;

	struct watched_path *watch =
		find_watch(contained, instance->target, instance->path) ?: add_watch(contained, target, instance->path);
	if (watch->settings.suspension)
		return NULL;

	struct taken_instance *taken = map_remove(&contained->taken, instance_key(instance));
	if (!taken) {
		taken = xcalloc(1, sizeof(*taken));
		*taken = (struct taken_instance){ xstrdup(instance->target), xstrdup(instance->path) };
	}
	if (!same_state(&taken->status, &instance->status) ||
	    (taken->problem.code ? taken->problem.code == -ETXTBSY || clock_monotonic_ns() >= taken->retry_ns
				 : !find_file(watch, &taken->in_layer) || !watch->current))
		arm_instance(contained, watch, instance, taken);
	return taken;
}

static void forget_instance(struct taken_instance *taken)
{
	if (!taken)
		return;
	free(taken->target);
	free(taken->path);
	free(taken);
}

static void forget_instances(struct map *instances)
{
	map_each(entry, instances)
		forget_instance(entry->value);
	map_clear(instances);
}

/* What is left in `taken` is of containers that are gone. One that was never heard to start may have been too quick. */
static void settle(struct contained *contained, struct map now)
{
	map_each(entry, &contained->taken) {
		const struct taken_instance *taken = entry->value;
		const struct watched_path *watch = find_watch(contained, taken->target, taken->path);
		struct watched_file *file = watch && taken->owes_start ? find_file(watch, &taken->in_layer) : NULL;

		if (file)
			build_void(file->build, WATCH_UNSEEN_DEPLOY);
	}
	forget_instances(&contained->taken);
	contained->taken = now;
	vec_each(watch, contained->watches)
		vec_each(file, &(*watch)->files)
			if ((*watch)->contained_in)
				(*file)->needed_ns = 0;
	map_each(entry, &now) {
		const struct taken_instance *taken = entry->value;
		struct watched_path *watch = find_watch(contained, taken->target, taken->path);
		struct watched_file *file = find_file(watch, &taken->in_layer);

		if (taken->problem.code)
			watched_path_note_problem(contained->monitor, watch, &taken->status, &taken->problem);
		else if (file)
			file->needed_ns = INT64_MAX;
	}
}

/* Learns of the programs and libraries that no container's command names. */
static void search_process(const struct contained *contained, int32_t pid)
{
	CLEANUP(freep) char *cgroup = procfs_read_cgroup(pid);
	CLEANUP(freep) struct container *container = cgroup ? node_find_container(cgroup) : NULL;
	struct maps_line line;

	vec_each(target, contained->targets) {
		if (!container || !watch_target_takes_containers(*target) ||
		    !target_has_container(*target, container, cgroup))
			continue;

		CLEANUP(freep) char *maps = read_text("/proc/%d/maps", pid);
		for (char *rest = maps, *text; (text = strsep(&rest, "\n"));)
			if (task_scan_parse_line(text, &line) && line.executable && *line.mmap.path == '/' &&
			    !ends_with(line.mmap.path, DELETED_SUFFIX) && container_owns(container, line.mmap.path))
				learn(*target, line.mmap.path);
	}
}

static void search_processes(struct contained *contained)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	const int64_t began_ns = clock_thread_ns();

	procfs_list_processes(&pids);
	vec_each(pid, &pids)
		search_process(contained, *pid);
	contained->next_search_ns =
		clock_monotonic_ns() + MAX(MIN_SEARCH_PAUSE_NS, SEARCH_PAUSE_FACTOR * (clock_thread_ns() - began_ns));
}

static void tidy_watches(struct contained *contained)
{
	struct watched_paths *watches = contained->watches;

	for (size_t i = watches->count; i--;) {
		struct watched_path *watch = watches->items[i];

		if (!watch->contained_in || find_target(contained, watch->contained_in))
			continue;
		note(contained, watch, WATCH_REMOVED);
		watches->items[i] = watches->items[--watches->count];
		watched_path_free(contained->monitor, watch);
	}
}

static bool has_scout(struct contained *contained)
{
	bool is_wanted = false;

	vec_each(target, contained->targets)
		is_wanted |= watch_target_takes_containers(*target) && !contained->monitor->stopping;
	if (!is_wanted) {
		contained_clear(contained);
	} else if (!contained->scout) {
		const bool was_logged = contained->problem.code;

		contained->problem.code = 0;
		if (scout_new(&contained->monitor->context.lookout.setup, &contained->scout, &contained->problem) < 0 &&
		    !was_logged)
			log_line("%s", contained->problem.message);
	}
	return contained->scout;
}

void contained_follow(struct contained *contained)
{
	CLEANUP(file_states_clear) struct file_states started = { 0 }, ready = { 0 };
	struct monitor *monitor = contained->monitor;
	struct tickets tickets;
	struct map now = { 0 };

	tidy_watches(contained);
	if (!has_scout(contained))
		return;
	pthread_mutex_unlock(&monitor->lock);
	if (clock_monotonic_ns() >= contained->next_search_ns)
		search_processes(contained);

	CLEANUP(instances_clear)
	struct instances instances = scout_look(contained->scout, contained->targets, &tickets, &started);
	const bool has_missed = scout_take_missed(contained->scout);
	pthread_mutex_lock(&monitor->lock);
	vec_each(instance, &instances) {
		struct taken_instance *taken = take_instance(contained, instance);

		vec_each(status, &started)
			if (taken && same_inode(status, &instance->status))
				taken->owes_start = false;
		if (!taken || (!taken->owes_start && taken->problem.code != -ETXTBSY))
			vec_push(&ready, instance->status);
		if (taken)
			forget_instance(map_put(&now, instance_key(instance), taken));
	}
	/* It may have been one of ours, with a build that had no probes. */
	vec_each(watch, contained->watches)
		vec_each(file, &(*watch)->files)
			if (has_missed && (*watch)->contained_in)
				build_void((*file)->build, WATCH_UNSEEN_DEPLOY);
	settle(contained, now);
	contained->has_looked = true;
	pthread_mutex_unlock(&monitor->lock);
	scout_release(contained->scout, &ready, tickets);
	pthread_mutex_lock(&monitor->lock);
}

void contained_start(struct contained *contained, const struct watch_target *target, bool rearm, bool resume)
{
	vec_each(each, contained->watches) {
		struct watched_path *watch = *each;

		if (!streq(watch->contained_in ?: "", target->name))
			continue;
		if (resume)
			free(TAKE(watch->settings.suspension));
		watch->settings.lines = target->settings.lines;
		watch->settings.unprotected = target->settings.unprotected;
		note(contained, watch, WATCH_CHANGED);
		for (size_t i = 0; i < watch->files.count; i++)
			watched_path_point_at(contained->monitor, watch, watch->files.items[i]->fd, rearm,
					      &(struct error){ 0 });
		watch->trusted = resume;
	}
	map_each(entry, &contained->taken)
		((struct taken_instance *)entry->value)->retry_ns = 0;
	contained->next_search_ns = 0;
	contained_follow(contained);
	vec_each(watch, contained->watches)
		(*watch)->trusted = false;
}

void contained_clear(struct contained *contained)
{
	scout_free(TAKE(contained->scout));
	forget_instances(&contained->taken);
	contained->has_looked = false;
}
