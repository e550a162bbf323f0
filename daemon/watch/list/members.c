/* The watches and targets on the list, and which watches belong to which target. */
#include <sys/eventfd.h>

#include "common/base/text/text.h"
#include "daemon/watch/list/internal.h"

struct watched_path *list_find_watch(const struct watch_list *watch_list, const char *path)
{
	vec_each(watch, &watch_list->watches)
		if (!(*watch)->contained_in && streq((*watch)->path, path))
			return *watch;
	return NULL;
}

struct last_watch list_find_last_watch(const struct watch_list *watch_list, const char *path)
{
	store_begin(watch_list->store, STORE_READ);

	const struct last_watch last =
		store_last_watched_at(watch_list->store, path, writer_origin(watch_list->writer));
	store_end(watch_list->store, NULL);
	return last;
}

struct watched_path *list_add_watch(struct watch_list *watch_list, const char *path, struct last_watch last)
{
	struct watched_path *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watched_path){
		.path = xstrdup(path), .follows = true, .last = last, .added_ns = clock_wall_ns()
	};
	vec_push(&watch_list->watches, watch);
	monitor_wake(&watch_list->monitor);
	eventfd_write(watch_list->monitor.follow_fd, 1);
	return watch;
}

void list_remove_watch(struct watch_list *watch_list, struct watched_path *watch)
{
	size_t kept = 0;

	vec_each(other, &watch_list->watches)
		if (*other != watch)
			watch_list->watches.items[kept++] = *other;
	watch_list->watches.count = kept;
	watched_path_free(&watch_list->monitor, watch);
}

void list_note(struct watch_list *watch_list, const char *name, enum watch_change_kind kind,
	       const struct watch_settings *settings)
{
	if (watch_list->monitor.setup.lasts)
		journal_note_watch(&watch_list->monitor.journal, name, kind, settings);
}

static void note_member(struct watch_list *watch_list, const struct watch_target *target, const char *path,
			enum watch_change_kind kind)
{
	CLEANUP(freep) char *name = xasprintf("%s\n%s", target->name, path);

	list_note(watch_list, name, kind, &(struct watch_settings){ 0 });
}

struct watch_target *list_find_target(const struct watch_list *watch_list, const char *name)
{
	vec_each(target, &watch_list->targets)
		if (streq((*target)->name, name))
			return *target;
	return NULL;
}

struct watch_target *list_find_owner(const struct watch_list *watch_list, const char *path)
{
	vec_each(target, &watch_list->targets)
		if (path_is_listed(&(*target)->paths, path))
			return *target;
	return NULL;
}

void list_drop_member(struct watch_list *watch_list, struct watch_target *target, size_t position)
{
	CLEANUP(freep) char *path = target->paths.items[position];
	struct watched_path *watch = list_find_watch(watch_list, path);

	target->paths.items[position] = target->paths.items[--target->paths.count];
	note_member(watch_list, target, path, WATCH_REMOVED);
	if (watch->named || list_find_owner(watch_list, path))
		return;
	list_note(watch_list, path, WATCH_REMOVED, &watch->settings);
	list_remove_watch(watch_list, watch);
}

/* Gives up the files of earlier releases that were deleted. Lets go of the lock while it looks. */
static void make_room(struct watch_list *watch_list, struct watch_target *target)
{
	for (size_t i = target->paths.count; i--;) {
		const struct watched_path *watch = list_find_watch(watch_list, target->paths.items[i]);

		unlock(watch_list);
		const bool is_gone = access(watch->path, F_OK) < 0 && errno == ENOENT;
		lock(watch_list);
		if (is_gone && !(watch->current && watched_file_processes(watch->current)))
			list_drop_member(watch_list, target, i);
	}
}

struct watched_path *list_restore_watch(struct watch_list *watch_list, const char *path)
{
	unlock(watch_list);
	const struct last_watch last = list_find_last_watch(watch_list, path);
	store_begin(watch_list->store, STORE_READ);
	const struct watch_settings settings = store_read_watch_settings(watch_list->store, path);
	store_end(watch_list->store, NULL);
	lock(watch_list);

	struct watched_path *watch = list_add_watch(watch_list, path, last);
	watch->resumed = true;
	watch->settings = settings;
	return watch;
}

bool list_search_target(struct watch_list *watch_list, struct watch_target *target, json_t *warnings)
{
	size_t over = 0;

	unlock(watch_list);
	CLEANUP(found_files_clear) struct found_files found = watch_target_search(target);
	lock(watch_list);
	if (found.own.count && watch_list->watches.count + found.own.count > MAX_WATCHES)
		make_room(watch_list, target);
	vec_each(path, &found.own) {
		struct watched_path *watch = list_find_watch(watch_list, *path);

		if (!watch && watch_list->watches.count >= MAX_WATCHES) {
			over++;
			continue;
		}
		watch = watch ?: list_restore_watch(watch_list, *path);
		watch->settings.lines |= target->settings.lines;
		watch->settings.unprotected |= target->settings.unprotected;
		vec_push(&target->paths, xstrdup(*path));
		note_member(watch_list, target, *path, WATCH_ADDED);
		list_note(watch_list, *path, WATCH_CHANGED, &watch->settings);
	}
	vec_each(path, &found.left_out)
		if (!list_find_watch(watch_list, *path))
			json_array_append_new(warnings,
					      json_textf("%s is left out, as it is the system's or the daemon "
							 "does not find it there; to watch it, give its path",
							 *path));
	if (over && !target->overflowed)
		log_line("%zu files of %s are left out, as %d paths is the limit", over, target->name, MAX_WATCHES);
	if (over)
		json_array_append_new(
			warnings,
			json_textf("%zu files are left out, as %d paths is the limit; name fewer", over, MAX_WATCHES));
	target->overflowed = over;
	return found.own.count > over;
}
