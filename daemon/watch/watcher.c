#include "daemon/watch/watcher.h"

#include <time.h>

#include "daemon/store/watches.h"
#include "daemon/watch/watch.h"
#include "daemon/writer.h"

#define MAX_WATCHES 256

/* Watches, and which files there are, change only under both `turn` and the keeper's lock, taken in that order. */
struct watcher {
	const struct service *service;
	struct keeper keeper;
	pthread_mutex_t turn; /* held through the slow work of reading and arming */
	VEC(struct watch *) watches;
	pthread_t follower;
	bool following;
};

static void lock(struct watcher *watcher)
{
	pthread_mutex_lock(&watcher->keeper.lock);
}

static void unlock(struct watcher *watcher)
{
	pthread_mutex_unlock(&watcher->keeper.lock);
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

static struct watch *add_watch(struct watcher *watcher, const char *path)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){ .path = xstrdup(path), .follows = true };
	vec_push(&watcher->watches, watch);
	keeper_stir(&watcher->keeper);
	pthread_cond_broadcast(&watcher->keeper.changed);
	return watch;
}

static void remove_watch(struct watcher *watcher, struct watch *watch)
{
	size_t kept = 0;

	vec_each(other, &watcher->watches)
		if (*other != watch)
			watcher->watches.items[kept++] = *other;
	watcher->watches.count = kept;
	watch_free(watch);
}

static void follow_all(struct watcher *watcher)
{
	struct keeper *keeper = &watcher->keeper;

	for (size_t i = 0; i < watcher->watches.count && !keeper->stopping; i++) {
		struct watch *watch = watcher->watches.items[i];

		if (watch->follows)
			watch_follow(keeper, watch);
		watch_drop_unneeded(watch);
		vec_each(file, &watch->files)
			if (build_wants_retry((*file)->build))
				build_arm((*file)->build, &keeper->lock);
	}
}

static void *follower_main(void *context)
{
	struct watcher *watcher = context;
	struct keeper *keeper = &watcher->keeper;

	pthread_setname_np(pthread_self(), "profd-follow");
	for (bool stopping = false; !stopping;) {
		take_turn(watcher);
		follow_all(watcher);
		pthread_mutex_unlock(&watcher->turn);

		int64_t pause_ns =
			watcher->watches.count ? keeper_pause_ns(keeper, FOLLOW_NS, IDLE_FOLLOW_NS) : NS_PER_DAY;
		int64_t due_ns = clock_monotonic_ns() + pause_ns;
		if (!keeper->stopping)
			pthread_cond_clockwait(&keeper->changed, &keeper->lock, CLOCK_MONOTONIC,
					       &(struct timespec){ due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND });
		stopping = keeper->stopping;
		unlock(watcher);
	}
	return NULL;
}

DEFINE_CLEANUP(struct watcher *, watcher_free)

int watcher_new(const struct service *service, struct watcher **ret, struct error *err)
{
	CLEANUP(watcher_freep) struct watcher *watcher = xcalloc(1, sizeof(*watcher));

	*watcher = (struct watcher){ .service = service };
	pthread_mutex_init(&watcher->turn, NULL);
	if (keeper_start(&watcher->keeper, service, err) < 0)
		return err->code;
	*ret = TAKE(watcher);
	return 0;
}

static int resume(struct watcher *watcher, struct error *err)
{
	CLEANUP(strings_clear) struct strings paths = { 0 };
	const struct service *service = watcher->service;

	store_begin(service->store, STORE_READ);
	store_list_watches(service->store, &paths);
	if (store_end(service->store, err) < 0)
		return err->code;
	vec_each(path, &service->config->watch.paths)
		vec_push(&paths, xstrdup(*path));
	take_turn(watcher);
	vec_each(path, &paths)
		if (!find_watch(watcher, *path))
			add_watch(watcher, *path);
	follow_all(watcher);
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

static int remember(const struct watcher *watcher, const char *path, bool wanted, struct error *err)
{
	struct store *store = watcher->service->store;

	if (watcher->service->role != SERVICE_DAEMON)
		return 0;
	store_begin(store, STORE_WRITE);
	if (wanted)
		store_add_watch(store, path, clock_wall_ns());
	else
		store_remove_watch(store, path);
	return store_end(store, err);
}

static bool leads_to(const char *path, int fd)
{
	CLEANUP(closep) int ours = open_regular(path);
	struct stat a, b;

	return ours >= 0 && fstat(ours, &a) == 0 && fstat(fd, &b) == 0 && same_inode(&a, &b);
}

static int start_watch(struct watcher *watcher, struct watch *watch, int fd, bool rearm, struct error *err)
{
	if (watch_point_at(&watcher->keeper, watch, fd, rearm, err) < 0)
		return err->code;

	const struct build *build = watch->current->build;
	if (build->state == WATCH_FAILED)
		return (*err = build->problem).code;
	return keeper_flush(&watcher->keeper, err);
}

int watcher_add(struct watcher *watcher, const char *path, int fd, bool rearm, json_t *result, struct error *err)
{
	bool lasts = watcher->service->role == SERVICE_DAEMON, follows = lasts && leads_to(path, fd);
	json_t *rows = json_array(), *warnings = json_array();
	struct error ignored;

	json_put(result, "watches", rows);
	json_put(result, "warnings", warnings);
	/* What was sampled so far needs no probe, or with `rearm` is among what is forgotten. */
	writer_sync(watcher->service->writer, &ignored);
	take_turn(watcher);

	struct watch *old = find_watch(watcher, path), *watch = old ?: add_watch(watcher, path);
	int r = !old && watcher->watches.count > MAX_WATCHES
			? error_set(err, -E2BIG, "%d paths are watched, which is the limit; unwatch one", MAX_WATCHES)
			: start_watch(watcher, watch, fd, rearm, err);
	if (r == 0)
		r = remember(watcher, path, watch->follows = follows, err);
	if (r == 0)
		watch_describe(watch, rows);
	else if (!old)
		remove_watch(watcher, watch);
	end_turn(watcher);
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

static int end_watch(struct watcher *watcher, struct watch *watch, json_t *result, struct error *err)
{
	if (remember(watcher, watch->path, false, err) < 0)
		return err->code;
	json_put(result, "path", json_text(watch->path));
	vec_each(path, &watcher->service->config->watch.paths)
		if (streq(*path, watch->path))
			json_put(result, "warnings",
				 json_pack("[s]",
					   "it is in [watch] paths, so it will be watched again after a restart"));
	remove_watch(watcher, watch);
	return keeper_flush(&watcher->keeper, err);
}

int watcher_remove(struct watcher *watcher, const char *path, int fd, json_t *result, struct error *err)
{
	take_turn(watcher);

	struct watch *watch = find_watch(watcher, path) ?: find_watch_of(watcher, fd);
	int r = watch ? end_watch(watcher, watch, result, err)
		      : error_set(err, -ENOENT, "%s is not watched; `profctl watch` lists what is", path);
	end_turn(watcher);
	return r;
}

int watcher_sync(struct watcher *watcher, struct error *err)
{
	if (!watcher)
		return 0;
	lock(watcher);

	int r = keeper_flush(&watcher->keeper, err);
	unlock(watcher);
	return r;
}

void watcher_note_sampled(struct watcher *watcher, int64_t binary_id, const struct image *image)
{
	lock(watcher);

	struct build *build = keeper_find(&watcher->keeper, binary_id);
	if (build)
		build_note_sampled(build, image);
	unlock(watcher);
}
