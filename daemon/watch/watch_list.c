#include "daemon/watch/watch_list.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/base/text/text.h"
#include "daemon/watch/dry_run.h"
#include "daemon/watch/targets/contained.h"
#include "daemon/watch/targets/vouching.h"
#include "daemon/watch/watched_path.h"
#include "store/evidence/watches.h"

#define MAX_WATCHES 256
/* Paths are followed even without an event: this often after activity, and after a long quiet time. */
#define FOLLOW_NS (500 * NS_PER_MS)
#define IDLE_FOLLOW_NS (30 * NS_PER_SECOND)
/* The least time between two rounds, however busy a watched directory is. */
#define MIN_PAUSE_MS 5
/* While nothing but watched time is new, it is stored once in this many flush intervals. */
#define CHECKPOINT_FLUSHES 60

/* Watches, and which files there are, change only under both `turn` and the monitor's lock, taken in that order. */
struct watch_list {
	struct writer *writer;
	struct store *store;
	struct monitor monitor;
	pthread_mutex_t turn; /* held through the slow work of reading and arming */
	struct watched_paths watches;
	struct watch_targets targets;
	struct contained contained;
	int64_t routed_ns;
	pthread_t follower;
	bool following;
	unsigned quiet_flushes; /* writer thread only */
};

static void lock(struct watch_list *watch_list)
{
	pthread_mutex_lock(&watch_list->monitor.lock);
}

static void unlock(struct watch_list *watch_list)
{
	pthread_mutex_unlock(&watch_list->monitor.lock);
}

static struct lookout *lookout_of(struct watch_list *watch_list)
{
	return &watch_list->monitor.context.lookout;
}

static void take_turn(struct watch_list *watch_list)
{
	pthread_mutex_lock(&watch_list->turn);
	lock(watch_list);
}

static void end_turn(struct watch_list *watch_list)
{
	unlock(watch_list);
	pthread_mutex_unlock(&watch_list->turn);
}

static struct watched_path *find_watch(const struct watch_list *watch_list, const char *path)
{
	vec_each(watch, &watch_list->watches)
		if (!(*watch)->contained_in && streq((*watch)->path, path))
			return *watch;
	return NULL;
}

/* A failure is ignored here, as storing will then fail too and report it. */
static struct last_watch find_last_watch(const struct watch_list *watch_list, const char *path)
{
	store_begin(watch_list->store, STORE_READ);

	const struct last_watch last =
		store_last_watched_at(watch_list->store, path, writer_origin(watch_list->writer));
	store_end(watch_list->store, NULL);
	return last;
}

static struct watched_path *add_watch(struct watch_list *watch_list, const char *path, struct last_watch last)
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

static void remove_watch(struct watch_list *watch_list, struct watched_path *watch)
{
	size_t kept = 0;

	vec_each(other, &watch_list->watches)
		if (*other != watch)
			watch_list->watches.items[kept++] = *other;
	watch_list->watches.count = kept;
	watched_path_free(&watch_list->monitor, watch);
}

static void note(struct watch_list *watch_list, const char *name, enum watch_change_kind kind,
		 const struct watch_settings *settings)
{
	if (watch_list->monitor.setup.lasts)
		journal_note_watch(&watch_list->monitor.journal, name, kind, settings);
}

static void note_member(struct watch_list *watch_list, const struct watch_target *target, const char *path,
			enum watch_change_kind kind)
{
	CLEANUP(freep) char *name = xasprintf("%s\n%s", target->name, path);

	note(watch_list, name, kind, &(struct watch_settings){ 0 });
}

static struct watch_target *find_target(const struct watch_list *watch_list, const char *name)
{
	vec_each(target, &watch_list->targets)
		if (streq((*target)->name, name))
			return *target;
	return NULL;
}

static struct watch_target *find_owner(const struct watch_list *watch_list, const char *path)
{
	vec_each(target, &watch_list->targets)
		if (path_is_listed(&(*target)->paths, path))
			return *target;
	return NULL;
}

static void drop_member(struct watch_list *watch_list, struct watch_target *target, size_t position)
{
	CLEANUP(freep) char *path = target->paths.items[position];
	struct watched_path *watch = find_watch(watch_list, path);

	target->paths.items[position] = target->paths.items[--target->paths.count];
	note_member(watch_list, target, path, WATCH_REMOVED);
	if (watch->named || find_owner(watch_list, path))
		return;
	note(watch_list, path, WATCH_REMOVED, &watch->settings);
	remove_watch(watch_list, watch);
}

/* Gives up the files of earlier releases that were deleted. Lets go of the lock while it looks. */
static void make_room(struct watch_list *watch_list, struct watch_target *target)
{
	for (size_t i = target->paths.count; i--;) {
		const struct watched_path *watch = find_watch(watch_list, target->paths.items[i]);

		unlock(watch_list);
		const bool is_gone = access(watch->path, F_OK) < 0 && errno == ENOENT;
		lock(watch_list);
		if (is_gone && !(watch->current && watched_file_processes(watch->current)))
			drop_member(watch_list, target, i);
	}
}

/* As one that an earlier daemon may have had, with the settings that it had then. Lets go of the lock while it reads.
 */
static struct watched_path *restore_watch(struct watch_list *watch_list, const char *path)
{
	unlock(watch_list);
	const struct last_watch last = find_last_watch(watch_list, path);
	store_begin(watch_list->store, STORE_READ);
	const struct watch_settings settings = store_read_watch_settings(watch_list->store, path);
	store_end(watch_list->store, NULL);
	lock(watch_list);

	struct watched_path *watch = add_watch(watch_list, path, last);
	watch->resumed = true;
	watch->settings = settings;
	return watch;
}

/* Lists the target's new files, without arming them. `warnings` may be NULL. Returns whether there were any. */
static bool search_target(struct watch_list *watch_list, struct watch_target *target, json_t *warnings)
{
	size_t over = 0;

	unlock(watch_list);
	CLEANUP(found_files_clear) struct found_files found = watch_target_search(target);
	lock(watch_list);
	if (found.own.count && watch_list->watches.count + found.own.count > MAX_WATCHES)
		make_room(watch_list, target);
	vec_each(path, &found.own) {
		struct watched_path *watch = find_watch(watch_list, *path);

		if (!watch && watch_list->watches.count >= MAX_WATCHES) {
			over++;
			continue;
		}
		watch = watch ?: restore_watch(watch_list, *path);
		watch->settings.lines |= target->settings.lines;
		watch->settings.unprotected |= target->settings.unprotected;
		vec_push(&target->paths, xstrdup(*path));
		note_member(watch_list, target, *path, WATCH_ADDED);
		note(watch_list, *path, WATCH_CHANGED, &watch->settings);
	}
	vec_each(path, &found.left_out)
		if (!find_watch(watch_list, *path))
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

/* Lets go of the lock while it reads directories. */
static void guard_route(struct watch_list *watch_list, struct watched_path *watch)
{
	const bool is_library = watched_path_is_of_library(watch);

	unlock(watch_list);
	const struct route route = route_find(watch->path, watch->added_ns);
	const bool was_guarded = lookout_add(lookout_of(watch_list), &route, is_library);
	lock(watch_list);
	route_clear(&watch->route);
	watch->route = route;
	/* Where the whole host is sampled, the collector hears of every start. */
	watch->unguarded |= !was_guarded && !target_is_host(watch_list->monitor.context.holders.scope);
}

static void release_starts(struct watch_list *watch_list, struct tickets tickets)
{
	CLEANUP(gate_rules_clear) struct gate_rules rules = { 0 };

	vec_each(watch, &watch_list->watches) {
		if ((*watch)->settings.suspension || watch_list->monitor.stopping)
			continue;
		vec_each(name, &(*watch)->route.names)
			vec_push(&rules.names, xstrdup(*name));
		if ((*watch)->current ? !(*watch)->current->spoiled : (*watch)->problem.code)
			vec_push(&rules.ready, (*watch)->followed);
	}
	lookout_release(lookout_of(watch_list), &rules, tickets);
}

/* The directories are guarded before the path is looked at, so that no deploy between the two is missed. */
static void follow_all(struct watch_list *watch_list, bool reroute)
{
	CLEANUP(file_states_clear) struct file_states started = { 0 };
	const struct tickets tickets = lookout_tickets(lookout_of(watch_list), &started);
	struct monitor *monitor = &watch_list->monitor;

	vec_each(target, &watch_list->targets)
		if (!monitor->stopping && clock_monotonic_ns() >= (*target)->next_search_ns)
			reroute |= search_target(watch_list, *target, NULL);
	reroute |= lookout_take_news(lookout_of(watch_list)) ||
		   clock_monotonic_ns() - watch_list->routed_ns >= IDLE_FOLLOW_NS;
	if (reroute)
		watch_list->routed_ns = clock_monotonic_ns();
	for (size_t i = 0; i < watch_list->watches.count && !monitor->stopping; i++) {
		struct watched_path *watch = watch_list->watches.items[i];

		watched_path_check_harm(monitor, watch);
		if (watch->settings.suspension)
			continue;
		if (watch->follows && reroute)
			guard_route(watch_list, watch);
		if (watch->follows)
			watched_path_follow(monitor, watch);
		watched_path_adopt(monitor, watch, &started);
	}
	release_starts(watch_list, tickets);
	contained_follow(&watch_list->contained);
	for (size_t i = 0; i < watch_list->watches.count && !monitor->stopping; i++) {
		struct watched_path *watch = watch_list->watches.items[i];

		watched_path_drop_unneeded(monitor, watch);
		vec_each(file, &watch->files)
			if (shares_wait_ns((*file)->build) <= 0)
				shares_turn((*file)->build, &monitor->lock);
			else if (slices_is_due((*file)->build))
				slices_turn((*file)->build);
		vec_each(file, &watch->files)
			if (build_wants_retry((*file)->build))
				build_arm((*file)->build, &monitor->lock);
			else if (rounds_wait_ns((*file)->build) <= 0)
				rounds_arm((*file)->build, &monitor->lock);
		watched_path_check_harm(monitor, watch);
	}
}

static int64_t time_to_follow_ns(const struct watch_list *watch_list)
{
	int64_t pause_ns = monitor_pause_ns(&watch_list->monitor, FOLLOW_NS, IDLE_FOLLOW_NS);

	vec_each(build, &watch_list->monitor.builds)
		if ((*build)->state != WATCH_ARMED)
			pause_ns = MIN(pause_ns, MAX((*build)->budget.retry_ns - clock_monotonic_ns(), FOLLOW_NS));
		else
			pause_ns = MIN(pause_ns, MAX(rounds_wait_ns(*build), FOLLOW_NS));
	vec_each(watch, &watch_list->watches)
		if ((*watch)->problem.code == -ETXTBSY)
			pause_ns = FOLLOW_NS;
	vec_each(target, &watch_list->targets)
		pause_ns = MIN(pause_ns, MAX((*target)->next_search_ns - clock_monotonic_ns(), FOLLOW_NS));
	return watch_list->watches.count || watch_list->targets.count ? pause_ns : NS_PER_DAY;
}

static void *follower_main(void *context)
{
	struct watch_list *watch_list = context;
	struct pollfd fds[] = { { watch_list->monitor.follow_fd, POLLIN },
				{ lookout_of(watch_list)->inotify_fd, POLLIN } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "profd-follow");
	for (;;) {
		take_turn(watch_list);
		eventfd_read(watch_list->monitor.follow_fd, &wakes);
		follow_all(watch_list, false);

		const int64_t pause_ns = time_to_follow_ns(watch_list);
		const bool stopping = watch_list->monitor.stopping;
		if (!watch_list->watches.count)
			lookout_end_gates(lookout_of(watch_list));
		end_turn(watch_list);
		if (stopping)
			return NULL;
		if (!fds[1].revents || !poll(fds, 1, MIN_PAUSE_MS))
			poll(fds, ARRAY_SIZE(fds), (int)(pause_ns / NS_PER_MS));
	}
}

static void vouch_for_plug_ins(struct watch_list *watch_list)
{
	vec_each(target, &watch_list->targets) {
		CLEANUP(watched_paths_clear) struct watched_paths members = { 0 };

		vec_each(path, &(*target)->paths)
			vec_push(&members, find_watch(watch_list, *path));
		vouching_offer(&members);
	}
	vouching_settle(&watch_list->monitor);
}

static void store_evidence(void *context, bool all)
{
	struct watch_list *watch_list = context;
	struct monitor *monitor = &watch_list->monitor;

	/* So that a copy which has just run is known. */
	if (all)
		inspector_wait(collector_inspector(watch_list->monitor.setup.collector));
	lock(watch_list);
	monitor_account(monitor, all);
	vouch_for_plug_ins(watch_list);
	vec_each(watch, &watch_list->watches)
		watched_path_account(*watch);
	if (all || journal_has_news(&monitor->journal) || ++watch_list->quiet_flushes >= CHECKPOINT_FLUSHES) {
		journal_store(&monitor->journal, &monitor->lock);
		watch_list->quiet_flushes = 0;
	}
	unlock(watch_list);
}

static void fill_cache(void *context)
{
	struct watch_list *watch_list = context;

	journal_fill_cache(&watch_list->monitor.journal);
}

static void list_unstored(void *context, struct unstored *unstored)
{
	struct watch_list *watch_list = context;
	const struct journal *journal = &watch_list->monitor.journal;

	lock(watch_list);
	vec_each(account, &journal->accounts)
		if (journal->failure.code && ledger_has_findings(&(*account)->ledger))
			unstored_add_build(unstored, (*account)->binary_id);
	unlock(watch_list);
}

DEFINE_CLEANUP(struct watch_list *, watch_list_free)

int watch_list_new(struct monitor_setup setup, struct examiner examiner, struct writer *writer, struct store *store,
		   const struct cache *cache, struct watch_list **ret, struct error *err)
{
	CLEANUP(watch_list_freep) struct watch_list *watch_list = xcalloc(1, sizeof(*watch_list));
	struct mappings *mappings = &watch_list->monitor.context.mappings;

	*watch_list = (struct watch_list){ .writer = writer, .store = store, .turn = PTHREAD_MUTEX_INITIALIZER };
	watch_list->contained = (struct contained){ &watch_list->monitor, &watch_list->watches, &watch_list->targets };
	if (monitor_start(&watch_list->monitor, setup,
			  (struct planner){ examiner, store_path(store), writer_host_id(writer) }, err) < 0)
		return err->code;
	inspector_observe(collector_inspector(setup.collector), mappings_observe, mappings);
	lock(watch_list);
	watch_list->monitor.journal = (struct journal){ store, cache, writer_origin(writer) };
	unlock(watch_list);
	writer_set_feed(writer, (struct evidence_feed){ watch_list, store_evidence, list_unstored, fill_cache });
	*ret = TAKE(watch_list);
	return 0;
}

static struct watch_target *restore_target(struct watch_list *watch_list, const char *kind, const char *value)
{
	CLEANUP(freep) char *name = xasprintf("%s%s", kind, value);
	CLEANUP(watch_target_freep) struct watch_target *target = NULL;
	struct error err;

	if (watch_target_new(name, &target, &err) < 0) {
		log_line("%s", err.message);
		return NULL;
	}

	struct watch_target *old = find_target(watch_list, target->name);
	if (old)
		return old;
	store_begin(watch_list->store, STORE_READ);
	target->settings = store_read_watch_settings(watch_list->store, target->name);
	store_end(watch_list->store, NULL);
	vec_push(&watch_list->targets, target);
	return TAKE(target);
}

/* A path, a directory or a target. */
static void restore_named(struct watch_list *watch_list, const char *name)
{
	const bool has_lines = path_is_listed(&watch_list->monitor.setup.config->line_paths, name);
	struct stat status;

	if (*name != '/' || (stat(name, &status) == 0 && S_ISDIR(status.st_mode))) {
		struct watch_target *target = restore_target(watch_list, *name == '/' ? "directory:" : "", name);

		if (target)
			target->settings.lines |= has_lines;
		return;
	}

	struct watched_path *watch = find_watch(watch_list, name) ?: restore_watch(watch_list, name);
	watch->named = true;
	watch->lines_by_config = has_lines;
}

static bool is_member(const char *stored)
{
	return *stored != '/' && strchr(stored, '\n');
}

/* So that a service's files are armed before it starts. Its target may have been taken out of profd.conf. */
static void restore_member(struct watch_list *watch_list, const char *stored)
{
	CLEANUP(freep) char *name = xstrndup(stored, strcspn(stored, "\n"));
	struct watch_target *target = find_target(watch_list, name);
	const char *path = stored + strlen(name) + 1;

	if (!target) {
		note(watch_list, stored, WATCH_REMOVED, &(struct watch_settings){ 0 });
		return;
	}
	if (*path == CONTAINED_MARK) {
		vec_push(&target->contained_paths, xstrdup(path + 1));
		return;
	}
	vec_push(&target->paths, xstrdup(path));
	if (!find_watch(watch_list, path))
		restore_watch(watch_list, path);
}

static int resume(struct watch_list *watch_list, struct error *err)
{
	CLEANUP(strings_clear) struct strings paths = { 0 };
	struct seen_starts *starts = &watch_list->monitor.context.holders.starts;
	const struct watch_config *config = watch_list->monitor.setup.config;

	store_begin(watch_list->store, STORE_READ);
	store_list_watches(watch_list->store, &paths);
	store_read_seen_starts(watch_list->store, starts);
	if (store_end(watch_list->store, err) < 0)
		return err->code;
	vec_each(path, &config->paths)
		vec_push(&paths, xstrdup(*path));
	vec_each(path, &config->line_paths)
		vec_push(&paths, xstrdup(*path));
	take_turn(watch_list);
	watch_list->monitor.journal.starts = starts;
	vec_each(unit, &config->units)
		restore_target(watch_list, "unit:", *unit);
	vec_each(name, &config->containers)
		restore_target(watch_list, "container:", *name);
	vec_each(name, &config->images)
		restore_target(watch_list, "image:", *name);
	vec_each(cgroup, &config->cgroups)
		restore_target(watch_list, "cgroup:", *cgroup);
	vec_each(path, &paths)
		if (!is_member(*path))
			restore_named(watch_list, *path);
	vec_each(path, &paths)
		if (is_member(*path))
			restore_member(watch_list, *path);
	follow_all(watch_list, true);
	end_turn(watch_list);
	return 0;
}

int watch_list_start(struct watch_list *watch_list, struct error *err)
{
	if (watch_list->monitor.setup.lasts && resume(watch_list, err) < 0)
		return err->code;

	int r = -pthread_create(&watch_list->follower, NULL, follower_main, watch_list);
	watch_list->following = r == 0;
	return r < 0 ? error_set(err, r, "cannot start a thread: %m") : 0;
}

void watch_list_stop(struct watch_list *watch_list)
{
	if (watch_list)
		monitor_stop(&watch_list->monitor);
}

void watch_list_free(struct watch_list *watch_list)
{
	if (!watch_list)
		return;
	watch_list_stop(watch_list);
	if (watch_list->following)
		pthread_join(watch_list->follower, NULL);
	contained_clear(&watch_list->contained);
	take_turn(watch_list);
	while (watch_list->watches.count)
		remove_watch(watch_list, watch_list->watches.items[0]);
	end_turn(watch_list);
	inspector_observe(collector_inspector(watch_list->monitor.setup.collector), NULL, NULL);
	inspector_wait(collector_inspector(watch_list->monitor.setup.collector));
	monitor_clear(&watch_list->monitor);
	vec_each(target, &watch_list->targets)
		watch_target_free(*target);
	vec_clear(&watch_list->targets);
	vec_clear(&watch_list->watches);
	free(watch_list);
}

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
	note(watch_list, watch->path, wanted ? WATCH_ADDED : WATCH_REMOVED, &watch->settings);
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

	const struct last_watch last = find_last_watch(watch_list, path);
	take_turn(watch_list);

	struct watched_path *old = find_watch(watch_list, path), *watch = old ?: add_watch(watch_list, path, last);
	int r = !old && watch_list->watches.count > MAX_WATCHES
			? error_set(err, -E2BIG, "%d paths are watched, which is the limit; unwatch one", MAX_WATCHES)
			: start_watch(watch_list, watch, fd, request, err);
	if (r == 0) {
		watch->named = true;
		remember(watch_list, watch, watch->follows = follows);
		if (follows)
			guard_route(watch_list, watch);
		watch->unguarded = false;
		release_starts(watch_list, (struct tickets){ 0 });
		describe(watch_list, watch, rows);
	} else if (!old) {
		remove_watch(watch_list, watch);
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
	remove_watch(watch_list, watch);
	eventfd_write(watch_list->monitor.follow_fd, 1);
}

int watch_list_remove(struct watch_list *watch_list, const char *path, int fd, json_t *result, struct error *err)
{
	json_auto_t *warnings = json_array();

	take_turn(watch_list);

	struct watched_path *watch = find_watch(watch_list, path) ?: find_watch_of(watch_list, fd);
	const bool found = watch;
	const struct watch_target *owner = found ? find_owner(watch_list, watch->path) : NULL;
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

	guard_route(watch_list, watch);
	unlock(watch_list);
	CLEANUP(closep) int fd = open_regular(watch->path);
	lock(watch_list);
	if (fd >= 0 && start_watch(watch_list, watch, fd, request, &err) < 0)
		json_array_append_new(warnings, json_textf("cannot watch %s: %s", watch->path, err.message));
	note(watch_list, watch->path, WATCH_CHANGED, &watch->settings);
	release_starts(watch_list, (struct tickets){ 0 });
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

	struct watch_target *target = find_target(watch_list, asked->name) ?: asked;
	target->start_ticks = asked->start_ticks;
	if (target == asked)
		vec_push(&watch_list->targets, TAKE(asked));
	target->settings.unprotected |= request.unprotected;
	target->settings.lines = request.lines || (target->settings.lines && !request.no_lines);
	note(watch_list, target->name, WATCH_ADDED, &target->settings);
	search_target(watch_list, target, warnings);
	vec_each(path, &target->paths) {
		start_member(watch_list, find_watch(watch_list, *path), request, warnings);
		describe(watch_list, find_watch(watch_list, *path), rows);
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
	target = find_target(watch_list, asked->name);
	while (target && target->paths.count) {
		drop_member(watch_list, target, 0);
		/* Each file waits for the kernel, and the monitor must not stand still through all of them. */
		unlock(watch_list);
		poll(NULL, 0, MIN_PAUSE_MS);
		lock(watch_list);
	}
	for (size_t i = watch_list->targets.count; i--;)
		if (watch_list->targets.items[i] == target)
			watch_list->targets.items[i] = watch_list->targets.items[--watch_list->targets.count];
	contained_follow(&watch_list->contained);
	note(watch_list, asked->name, WATCH_REMOVED, &asked->settings);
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

int watch_list_check_stored(struct watch_list *watch_list, struct error *err)
{
	if (!watch_list)
		return 0;
	lock(watch_list);

	const int r = watch_list->monitor.journal.failure.code;
	if (r < 0)
		*err = watch_list->monitor.journal.failure;
	unlock(watch_list);
	return r;
}
