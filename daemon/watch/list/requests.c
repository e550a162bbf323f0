/* What `profctl watch` and `unwatch` ask of the list. */
#include <poll.h>
#include <sys/eventfd.h>

#include "common/base/text/text.h"
#include "daemon/watch/dry_run.h"
#include "daemon/watch/list/internal.h"
#include "daemon/watch/watch_list.h"

static void describe(const struct watch_list *watch_list, const struct watched_path *watch, json_t *rows)
{
	const size_t first = json_array_size(rows);
	json_auto_t *names = json_array();

	vec_each(target, &watch_list->targets)
		if (watch->contained_in ? streq(watch->contained_in, (*target)->name)
					: path_is_listed(&(*target)->paths, watch->path))
			json_array_append_new(names, json_text((*target)->name));
	watched_path_describe(watch, rows);
	for (size_t i = first; i < json_array_size(rows); i++)
		json_object_set(json_array_get(rows, i), "targets", names);
}

json_t *watch_list_describe_targets(struct watch_list *watch_list)
{
	json_t *names = json_array();

	lock(watch_list);
	vec_each(target, &watch_list->targets)
		json_array_append_new(names, json_text((*target)->name));
	unlock(watch_list);
	return names;
}

json_t *watch_list_describe(struct watch_list *watch_list)
{
	json_t *rows = json_array();

	lock(watch_list);
	vec_each(watch, &watch_list->watches)
		describe(watch_list, *watch, rows);
	unlock(watch_list);
	return rows;
}

static void remember(struct watch_list *watch_list, const struct watched_path *watch, bool wanted)
{
	list_note(watch_list, watch->path, wanted ? WATCH_ADDED : WATCH_REMOVED, &watch->settings);
}

/* Call it without the locks. The change is in force even if it cannot be stored. */
static void wait_until_stored(struct watch_list *watch_list, json_t *warnings)
{
	struct error err;

	writer_sync(watch_list->writer, BRIEF_LOCK_NS, &err);
	if (writer_check_held_up(watch_list->writer, &err) < 0)
		json_array_append_new(warnings, json_textf("this is in force, but not stored yet: %s", err.message));
	else if (watch_list_check_stored(watch_list, &err) < 0)
		json_array_append_new(warnings, json_text(err.message));
}

static bool leads_to(const char *path, int fd)
{
	CLEANUP(closep) int ours = open_regular(path);
	struct stat status;

	return ours >= 0 && fstat(fd, &status) == 0 && fd_is_file(ours, &status);
}

static int start_watch(struct watch_list *watch_list, struct watched_path *watch, int fd, struct watch_request request,
		       struct error *err)
{
	watched_path_check_harm(&watch_list->monitor, watch);
	if (watch->settings.suspension && !request.resume)
		return error_set(err, -ENOTRECOVERABLE, "its watch is suspended: %s", watch->settings.suspension);
	free(TAKE(watch->settings.suspension));
	watch->settings.unprotected |= request.unprotected;
	watch->trusted = request.resume;

	const bool had_lines = watch->settings.lines;
	watch->settings.lines = request.lines || (had_lines && !request.no_lines);
	watch->lines_by_config &= !request.no_lines;

	const int r = watched_path_point_at(&watch_list->monitor, watch, fd, request.rearm, err);
	watch->trusted = false;
	if (r < 0) {
		watch->settings.lines = had_lines;
		return r;
	}

	const struct watched_build *build = watch->current->build;
	if (build->state == WATCH_SUSPENDED)
		return error_set(err, build->problem.code, "%s; to watch it all the same, add --resume",
				 build->problem.message);
	return build->state == WATCH_FAILED ? (*err = build->problem).code : 0;
}

int watch_list_add(struct watch_list *watch_list, const char *path, int fd, struct watch_request request,
		   json_t *result, struct error *err)
{
	bool lasts = watch_list->monitor.setup.lasts, follows = lasts && leads_to(path, fd);
	json_t *rows = json_array(), *warnings = json_array();

	json_put(result, "watches", rows);
	json_put(result, "warnings", warnings);
	/* Stores the newest samples first: the functions in them need no probe, and `rearm` must forget them too. */
	writer_sync(watch_list->writer, BRIEF_LOCK_NS, err);

	const struct last_watch last = list_find_last_watch(watch_list, path);
	take_turn(watch_list);

	struct watched_path *old = list_find_watch(watch_list, path),
			    *watch = old ?: list_add_watch(watch_list, path, last);
	int r = !old && watch_list->watches.count > MAX_WATCHES
			? error_set(err, -E2BIG, "%d paths are watched, which is the limit; unwatch one", MAX_WATCHES)
			: start_watch(watch_list, watch, fd, request, err);
	if (r == 0) {
		watch->named = true;
		remember(watch_list, watch, watch->follows = follows);
		if (follows)
			list_guard_route(watch_list, watch);
		watch->unguarded = false;
		list_release_starts(watch_list, (struct tickets){ 0 });
		describe(watch_list, watch, rows);
	} else if (!old) {
		list_remove_watch(watch_list, watch);
	}
	end_turn(watch_list);
	if (r == 0)
		wait_until_stored(watch_list, warnings);
	if (request.no_lines && path_is_listed(&watch_list->monitor.setup.config->line_paths, path))
		json_array_append_new(
			warnings,
			json_string("it is in [watch] line_paths, so its lines will be watched again after a restart"));
	if (lasts && !follows)
		json_array_append_new(
			warnings,
			json_textf("the daemon does not find this file at %s, so the watch ends at the next "
				   "deploy or restart; for a lasting one, use a path that the daemon can read",
				   path));
	return r < 0 ? error_prefix(err, "cannot watch %s", path) : 0;
}

static struct watched_path *find_watch_of(const struct watch_list *watch_list, int fd)
{
	vec_each(watch, &watch_list->watches)
		if (!(*watch)->contained_in && (*watch)->current && fd_is_file(fd, &(*watch)->current->status))
			return *watch;
	return NULL;
}

static void end_watch(struct watch_list *watch_list, struct watched_path *watch, json_t *result, json_t *warnings)
{
	const struct watch_config *config = watch_list->monitor.setup.config;
	const bool has_lines = path_is_listed(&config->line_paths, watch->path);

	remember(watch_list, watch, false);
	json_put(result, "path", json_text(watch->path));
	if (has_lines || path_is_listed(&config->paths, watch->path))
		json_array_append_new(warnings,
				      json_textf("it is in [watch] %s, so it will be watched again after a restart",
						 has_lines ? "line_paths" : "paths"));
	list_remove_watch(watch_list, watch);
	eventfd_write(watch_list->monitor.follow_fd, 1);
}

int watch_list_remove(struct watch_list *watch_list, const char *path, int fd, json_t *result, struct error *err)
{
	json_auto_t *warnings = json_array();

	take_turn(watch_list);

	struct watched_path *watch = list_find_watch(watch_list, path) ?: find_watch_of(watch_list, fd);
	const bool found = watch;
	const struct watch_target *owner = found ? list_find_owner(watch_list, watch->path) : NULL;
	if (owner)
		error_format(err, -EBUSY, "%s is watched as part of %s; unwatch that first", path, owner->name);
	else if (found)
		end_watch(watch_list, watch, result, warnings);
	end_turn(watch_list);
	if (owner)
		return err->code;
	if (!found)
		return error_set(err, -ENOENT, "%s is not watched; `profctl watch` lists what is", path);
	wait_until_stored(watch_list, warnings);
	json_object_set(result, "warnings", warnings);
	return 0;
}

static void start_member(struct watch_list *watch_list, struct watched_path *watch, struct watch_request request,
			 json_t *warnings)
{
	struct error err;

	list_guard_route(watch_list, watch);
	unlock(watch_list);
	CLEANUP(closep) int fd = open_regular(watch->path);
	lock(watch_list);
	if (fd >= 0 && start_watch(watch_list, watch, fd, request, &err) < 0)
		json_array_append_new(warnings, json_textf("cannot watch %s: %s", watch->path, err.message));
	list_note(watch_list, watch->path, WATCH_CHANGED, &watch->settings);
	list_release_starts(watch_list, (struct tickets){ 0 });
}

int watch_list_add_target(struct watch_list *watch_list, const char *name, struct watch_request request, json_t *result,
			  struct error *err)
{
	CLEANUP(watch_target_freep) struct watch_target *asked = NULL;
	json_t *rows = json_array(), *warnings = json_array();

	json_put(result, "watches", rows);
	json_put(result, "warnings", warnings);
	if (watch_target_new(name, &asked, err) < 0 || watch_target_attach(asked, err) < 0)
		return err->code;
	writer_sync(watch_list->writer, BRIEF_LOCK_NS, err);
	take_turn(watch_list);

	struct watch_target *target = list_find_target(watch_list, asked->name) ?: asked;
	target->start_ticks = asked->start_ticks;
	if (target == asked)
		vec_push(&watch_list->targets, TAKE(asked));
	target->settings.unprotected |= request.unprotected;
	target->settings.lines = request.lines || (target->settings.lines && !request.no_lines);
	list_note(watch_list, target->name, WATCH_ADDED, &target->settings);
	list_search_target(watch_list, target, warnings);
	vec_each(path, &target->paths) {
		start_member(watch_list, list_find_watch(watch_list, *path), request, warnings);
		describe(watch_list, list_find_watch(watch_list, *path), rows);
	}
	contained_start(&watch_list->contained, target, request.rearm, request.resume);
	vec_each(watch, &watch_list->watches)
		if (streq((*watch)->contained_in ?: "", target->name))
			describe(watch_list, *watch, rows);
	if (watch_list->contained.problem.code)
		json_array_append_new(warnings, json_text(watch_list->contained.problem.message));
	json_put(result, "targets", json_pack("[o]", json_text(target->name)));
	if (!json_array_size(rows))
		json_array_append_new(
			warnings,
			json_textf("%s has no files of its own yet; if it should, check the name", target->name));
	eventfd_write(watch_list->monitor.follow_fd, 1);
	end_turn(watch_list);
	wait_until_stored(watch_list, warnings);
	return 0;
}

int watch_list_remove_target(struct watch_list *watch_list, const char *name, json_t *result, struct error *err)
{
	CLEANUP(watch_target_freep) struct watch_target *asked = NULL, *target = NULL;
	json_auto_t *warnings = json_array();

	if (watch_target_new(name, &asked, err) < 0)
		return err->code;
	take_turn(watch_list);
	target = list_find_target(watch_list, asked->name);
	while (target && target->paths.count) {
		list_drop_member(watch_list, target, 0);
		/* Each file waits for the kernel, and the monitor must not stand still through all of them. */
		unlock(watch_list);
		poll(NULL, 0, MIN_PAUSE_MS);
		lock(watch_list);
	}
	for (size_t i = watch_list->targets.count; i--;)
		if (watch_list->targets.items[i] == target)
			watch_list->targets.items[i] = watch_list->targets.items[--watch_list->targets.count];
	contained_follow(&watch_list->contained);
	list_note(watch_list, asked->name, WATCH_REMOVED, &asked->settings);
	eventfd_write(watch_list->monitor.follow_fd, 1);
	end_turn(watch_list);
	if (!target)
		return error_set(err, -ENOENT, "%s is not watched; `profctl watch` lists what is", asked->name);
	wait_until_stored(watch_list, warnings);
	json_put(result, "path", json_text(target->name));
	json_object_set(result, "warnings", warnings);
	return 0;
}

int watch_list_dry_run(struct watch_list *watch_list, const char *name, int fd, struct watch_request request,
		       json_t *result, struct error *err)
{
	const struct dry_request asked = { request.rearm, request.unprotected, request.lines };

	if (*name != '/')
		return dry_run_target(&watch_list->monitor, name, asked, result, err);
	dry_run_file(&watch_list->monitor, name, fd, asked, result);
	return 0;
}
