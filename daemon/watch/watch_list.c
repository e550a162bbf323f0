#include "daemon/watch/watch_list.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "collector/live/collector.h"
#include "daemon/ingest/writer.h"
#include "daemon/watch/lookout.h"
#include "daemon/watch/watched_path.h"
#include "store/evidence/watches.h"
#include "store/reserve.h"

#define MAX_WATCHES 256
/* How often paths are followed though nothing was heard: after something has happened, and once all has long been
 * quiet. */
#define FOLLOW_NS (500 * NS_PER_MS)
#define IDLE_FOLLOW_NS (30 * NS_PER_SECOND)
/* Between two rounds that a busy directory asks for. */
#define BREATH_MS 5
/* While nothing but watched time is new, it is stored once in this many flush intervals. */
#define CHECKPOINT_FLUSHES 60

/* Watches, and which files there are, change only under both `turn` and the keeper's lock, taken in that order. */
struct watcher {
	const struct service *service;
	struct keeper keeper;
	pthread_mutex_t turn; /* held through the slow work of reading and arming */
	VEC(struct watch *) watches;
	int64_t routed_ns;
	pthread_t follower;
	bool following;
	unsigned quiet_flushes; /* writer thread only */
};

static void lock(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->keeper.lock);
}

static void unlock(struct watcher *watcher)
{
	pthread_mutex_unlock(&watcher->keeper.lock);
}

static struct lookout *lookout_of(struct watcher *watcher)
{
	return &watcher->keeper.context.lookout;
}

static void take_turn(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->turn);
	lock(watcher);
}

static void end_turn(struct watcher *watcher)
{
	unlock(watcher);
	pthread_mutex_unlock(&watcher->turn);
}

static struct watch *find_watch(const struct watcher *watcher, const char *path)
{
	vec_each(watch, &watcher->watches)
		if (streq((*watch)->path, path))
			return *watch;
	return NULL;
}

/* If it fails, so will storing anything. */
static struct last_watch find_last_watch(const struct service *service, const char *path)
{
	store_begin(service->store, STORE_READ);

	const struct last_watch last = store_last_watched_at(service->store, path, writer_origin(service->writer));
	store_end(service->store, NULL);
	return last;
}

static struct watch *add_watch(struct watcher *watcher, const char *path, struct last_watch last)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){ .path = xstrdup(path), .follows = true, .last = last, .added_ns = clock_wall_ns() };
	vec_push(&watcher->watches, watch);
	keeper_stir(&watcher->keeper);
	eventfd_write(watcher->keeper.follow_fd, 1);
	return watch;
}

static void remove_watch(struct watcher *watcher, struct watch *watch)
{
	size_t kept = 0;

	vec_each(other, &watcher->watches)
		if (*other != watch)
			watcher->watches.items[kept++] = *other;
	watcher->watches.count = kept;
	watch_free(&watcher->keeper, watch);
}

/* Lets go of the lock while it reads directories. */
static void guard_route(struct watcher *watcher, struct watch *watch)
{
	const bool is_library = watch_is_of_library(watch);

	unlock(watcher);
	const struct route route = route_find(watch->path, watch->added_ns);
	const bool was_guarded = lookout_add(lookout_of(watcher), &route, is_library);
	lock(watcher);
	route_clear(&watch->route);
	watch->route = route;
	/* Where the whole host is sampled, the collector hears of every start. */
	watch->unguarded |= !was_guarded && !target_is_host(watcher->keeper.context.holders.scope);
}

static void release_starts(struct watcher *watcher, struct tickets tickets)
{
	CLEANUP(gate_rules_clear) struct gate_rules rules = { 0 };

	vec_each(watch, &watcher->watches) {
		if ((*watch)->settings.suspension || watcher->keeper.stopping)
			continue;
		vec_each(name, &(*watch)->route.names)
			vec_push(&rules.names, xstrdup(*name));
		if ((*watch)->current ? !(*watch)->current->spoiled : (*watch)->problem.code)
			vec_push(&rules.ready, (*watch)->followed);
	}
	lookout_release(lookout_of(watcher), &rules, tickets);
}

/* The routes come first, so that no deploy falls between them and the look at the path. */
static void follow_all(struct watcher *watcher, bool reroute)
{
	CLEANUP(file_states_clear) struct file_states started = { 0 };
	const struct tickets tickets = lookout_tickets(lookout_of(watcher), &started);
	struct keeper *keeper = &watcher->keeper;

	reroute |=
		lookout_take_news(lookout_of(watcher)) || clock_monotonic_ns() - watcher->routed_ns >= IDLE_FOLLOW_NS;
	if (reroute)
		watcher->routed_ns = clock_monotonic_ns();
	for (size_t i = 0; i < watcher->watches.count && !keeper->stopping; i++) {
		struct watch *watch = watcher->watches.items[i];

		watch_check_harm(keeper, watch);
		if (watch->settings.suspension)
			continue;
		if (watch->follows && reroute)
			guard_route(watcher, watch);
		if (watch->follows)
			watch_follow(keeper, watch);
		watch_adopt(keeper, watch, &started);
	}
	release_starts(watcher, tickets);
	for (size_t i = 0; i < watcher->watches.count && !keeper->stopping; i++) {
		struct watch *watch = watcher->watches.items[i];

		watch_drop_unneeded(keeper, watch);
		vec_each(file, &watch->files)
			if (build_wants_retry((*file)->build))
				build_arm((*file)->build, &keeper->lock);
		watch_check_harm(keeper, watch);
	}
}

static int64_t time_to_follow_ns(const struct watcher *watcher)
{
	int64_t pause_ns = keeper_pause_ns(&watcher->keeper, FOLLOW_NS, IDLE_FOLLOW_NS);

	vec_each(build, &watcher->keeper.builds)
		if ((*build)->state != WATCH_ARMED)
			pause_ns = MIN(pause_ns, MAX((*build)->budget.retry_ns - clock_monotonic_ns(), FOLLOW_NS));
	vec_each(watch, &watcher->watches)
		if ((*watch)->problem.code == -ETXTBSY)
			pause_ns = FOLLOW_NS;
	return watcher->watches.count ? pause_ns : NS_PER_DAY;
}

static void *follower_main(void *context)
{
	struct watcher *watcher = context;
	struct pollfd fds[] = { { watcher->keeper.follow_fd, POLLIN }, { lookout_of(watcher)->inotify_fd, POLLIN } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "profd-follow");
	for (;;) {
		take_turn(watcher);
		eventfd_read(watcher->keeper.follow_fd, &wakes);
		follow_all(watcher, false);

		const int64_t pause_ns = time_to_follow_ns(watcher);
		const bool stopping = watcher->keeper.stopping;
		if (!watcher->watches.count)
			lookout_end_gates(lookout_of(watcher));
		end_turn(watcher);
		if (stopping)
			return NULL;
		if (!fds[1].revents || !poll(fds, 1, BREATH_MS))
			poll(fds, ARRAY_SIZE(fds), (int)(pause_ns / NS_PER_MS));
	}
}

DEFINE_CLEANUP(struct watcher *, watcher_free)

int watcher_new(const struct service *service, struct watcher **ret, struct error *err)
{
	CLEANUP(watcher_freep) struct watcher *watcher = xcalloc(1, sizeof(*watcher));
	struct mappings *mappings = &watcher->keeper.context.mappings;

	*watcher = (struct watcher){ .service = service };
	pthread_mutex_init(&watcher->turn, NULL);
	if (keeper_start(&watcher->keeper, service, err) < 0)
		return err->code;
	inspector_observe(collector_inspector(service->collector), mappings_observe, mappings);
	*ret = TAKE(watcher);
	return 0;
}

static void resume_watch(struct watcher *watcher, const char *path)
{
	struct watch *watch = add_watch(watcher, path, find_last_watch(watcher->service, path));
	struct store *store = watcher->service->store;

	watch->resumed = true;
	store_begin(store, STORE_READ);
	watch->settings = store_read_watch_settings(store, path);
	store_end(store, NULL);
}

static int resume(struct watcher *watcher, struct error *err)
{
	CLEANUP(strings_clear) struct strings paths = { 0 };
	const struct service *service = watcher->service;
	struct seen_starts *starts = &watcher->keeper.context.holders.starts;

	store_begin(service->store, STORE_READ);
	store_list_watches(service->store, &paths);
	store_read_seen_starts(service->store, starts);
	if (store_end(service->store, err) < 0)
		return err->code;
	vec_each(path, &service->config->watch.paths)
		vec_push(&paths, xstrdup(*path));
	take_turn(watcher);
	watcher->keeper.journal.starts = starts;
	vec_each(path, &paths)
		if (!find_watch(watcher, *path))
			resume_watch(watcher, *path);
	follow_all(watcher, true);
	end_turn(watcher);
	return 0;
}

int watcher_start(struct watcher *watcher, struct error *err)
{
	if (watcher->service->role == SERVICE_DAEMON && resume(watcher, err) < 0)
		return err->code;

	int r = -pthread_create(&watcher->follower, NULL, follower_main, watcher);
	watcher->following = r == 0;
	return r < 0 ? error_set(err, r, "cannot start a thread: %m") : 0;
}

void watcher_stop(struct watcher *watcher)
{
	if (watcher)
		keeper_stop(&watcher->keeper);
}

void watcher_free(struct watcher *watcher)
{
	if (!watcher)
		return;
	watcher_stop(watcher);
	if (watcher->following)
		pthread_join(watcher->follower, NULL);
	take_turn(watcher);
	while (watcher->watches.count)
		remove_watch(watcher, watcher->watches.items[0]);
	end_turn(watcher);
	inspector_observe(collector_inspector(watcher->service->collector), NULL, NULL);
	inspector_wait(collector_inspector(watcher->service->collector));
	keeper_clear(&watcher->keeper);
	vec_clear(&watcher->watches);
	free(watcher);
}

json_t *watcher_describe(struct watcher *watcher)
{
	json_t *rows = json_array();

	lock(watcher);
	vec_each(watch, &watcher->watches)
		watch_describe(*watch, rows);
	unlock(watcher);
	return rows;
}

static void remember(struct watcher *watcher, const struct watch *watch, bool wanted)
{
	if (watcher->service->role == SERVICE_DAEMON)
		journal_note_watch(&watcher->keeper.journal, watch->path, wanted ? WATCH_ADDED : WATCH_REMOVED,
				   &watch->settings);
}

/* Without the locks. The watch goes on either way. */
static void wait_until_stored(struct watcher *watcher, json_t *warnings)
{
	struct error err;

	writer_sync_briefly(watcher->service->writer, &err);
	if (writer_check_held_up(watcher->service->writer, &err) < 0)
		json_array_append_new(warnings, json_textf("this is in force, but not stored yet: %s", err.message));
	else if (watcher_check_stored(watcher, &err) < 0)
		json_array_append_new(warnings, json_text(err.message));
}

static bool leads_to(const char *path, int fd)
{
	CLEANUP(closep) int ours = open_regular(path);
	struct stat a, b;

	return ours >= 0 && fstat(ours, &a) == 0 && fstat(fd, &b) == 0 && same_inode(&a, &b);
}

static int start_watch(struct watcher *watcher, struct watch *watch, int fd, struct watch_request request,
		       struct error *err)
{
	watch_check_harm(&watcher->keeper, watch);
	if (watch->settings.suspension && !request.resume)
		return error_set(err, -ENOTRECOVERABLE, "its watch is suspended: %s", watch->settings.suspension);
	free(TAKE(watch->settings.suspension));
	watch->settings.unprotected |= request.unprotected;
	watch->trusted = request.resume;

	const int r = watch_point_at(&watcher->keeper, watch, fd, request.rearm, err);
	watch->trusted = false;
	if (r < 0)
		return r;

	const struct build *build = watch->current->build;
	if (build->state == WATCH_SUSPENDED)
		return error_set(err, build->problem.code, "%s; to watch it all the same, add --resume",
				 build->problem.message);
	return build->state == WATCH_FAILED ? (*err = build->problem).code : 0;
}

int watcher_add(struct watcher *watcher, const char *path, int fd, struct watch_request request, json_t *result,
		struct error *err)
{
	bool lasts = watcher->service->role == SERVICE_DAEMON, follows = lasts && leads_to(path, fd);
	json_t *rows = json_array(), *warnings = json_array();
	struct error ignored;

	json_put(result, "watches", rows);
	json_put(result, "warnings", warnings);
	/* What was sampled so far needs no probe, or with `rearm` is among what is forgotten. */
	writer_sync_briefly(watcher->service->writer, &ignored);

	const struct last_watch last = find_last_watch(watcher->service, path);
	take_turn(watcher);

	struct watch *old = find_watch(watcher, path), *watch = old ?: add_watch(watcher, path, last);
	int r = !old && watcher->watches.count > MAX_WATCHES
			? error_set(err, -E2BIG, "%d paths are watched, which is the limit; unwatch one", MAX_WATCHES)
			: start_watch(watcher, watch, fd, request, err);
	if (r == 0) {
		remember(watcher, watch, watch->follows = follows);
		if (follows)
			guard_route(watcher, watch);
		watch->unguarded = false;
		release_starts(watcher, (struct tickets){ 0 });
		watch_describe(watch, rows);
	} else if (!old) {
		remove_watch(watcher, watch);
	}
	end_turn(watcher);
	if (r == 0)
		wait_until_stored(watcher, warnings);
	if (lasts && !follows)
		json_array_append_new(
			warnings,
			json_textf("the daemon does not find this file at %s, so the watch ends at the next "
				   "deploy or restart; for a lasting one, use a path that the daemon can read",
				   path));
	return r < 0 ? error_prefix(err, "cannot watch %s", path) : 0;
}

static struct watch *find_watch_of(const struct watcher *watcher, int fd)
{
	struct stat status;

	vec_each(watch, &watcher->watches)
		if ((*watch)->current && fstat(fd, &status) == 0 && same_inode(&(*watch)->current->status, &status))
			return *watch;
	return NULL;
}

static void end_watch(struct watcher *watcher, struct watch *watch, json_t *result, json_t *warnings)
{
	remember(watcher, watch, false);
	json_put(result, "path", json_text(watch->path));
	vec_each(path, &watcher->service->config->watch.paths)
		if (streq(*path, watch->path))
			json_array_append_new(
				warnings,
				json_string("it is in [watch] paths, so it will be watched again after a restart"));
	remove_watch(watcher, watch);
	eventfd_write(watcher->keeper.follow_fd, 1);
}

int watcher_remove(struct watcher *watcher, const char *path, int fd, json_t *result, struct error *err)
{
	json_auto_t *warnings = json_array();

	take_turn(watcher);

	struct watch *watch = find_watch(watcher, path) ?: find_watch_of(watcher, fd);
	const bool found = watch;
	if (found)
		end_watch(watcher, watch, result, warnings);
	end_turn(watcher);
	if (!found)
		return error_set(err, -ENOENT, "%s is not watched; `profctl watch` lists what is", path);
	wait_until_stored(watcher, warnings);
	json_object_set(result, "warnings", warnings);
	return 0;
}

void watcher_store(struct watcher *watcher, bool all)
{
	struct keeper *keeper = &watcher->keeper;

	/* So that a copy which has just run is known. */
	if (all)
		inspector_wait(collector_inspector(watcher->service->collector));
	lock(watcher);
	keeper_account(keeper, all);
	vec_each(watch, &watcher->watches)
		watch_account(*watch);
	if (all || journal_has_news(&keeper->journal) || ++watcher->quiet_flushes >= CHECKPOINT_FLUSHES) {
		journal_store(&keeper->journal, &keeper->lock, watcher->service);
		watcher->quiet_flushes = 0;
	}
	unlock(watcher);
}

void watcher_fill_cache(struct watcher *watcher)
{
	journal_fill_cache(&watcher->keeper.journal, watcher->service);
}

void watcher_list_unstored(struct watcher *watcher, struct unstored *unstored)
{
	const struct journal *journal = &watcher->keeper.journal;

	lock(watcher);
	vec_each(account, &journal->accounts)
		if (journal->failure.code && ledger_has_findings(&(*account)->ledger))
			unstored_add_build(unstored, (*account)->binary_id);
	unlock(watcher);
}

int watcher_check_stored(struct watcher *watcher, struct error *err)
{
	if (!watcher)
		return 0;
	lock(watcher);

	const int r = watcher->keeper.journal.failure.code;
	if (r < 0)
		*err = watcher->keeper.journal.failure;
	unlock(watcher);
	return r;
}
