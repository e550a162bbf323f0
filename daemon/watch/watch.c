#include "daemon/watch/watch.h"

static void let_go(struct watch *watch, size_t position)
{
	struct watched_file *file = watch->files.items[position];

	watch->files.items[position] = watch->files.items[--watch->files.count];
	file->users--;
	if (watch->current == file)
		watch->current = NULL;
	if (!file->users)
		build_remove_file(file->build, file);
}

void watch_free(struct watch *watch)
{
	while (watch->files.count)
		let_go(watch, 0);
	vec_clear(&watch->files);
	free(watch->path);
	free(watch);
}

static struct watched_file *find_file(const struct keeper *keeper, const struct stat *status)
{
	vec_each(build, &keeper->builds) {
		build_listen(*build);
		vec_each(file, &(*build)->files)
			if (!(*file)->spoiled && same_inode(&(*file)->status, status))
				return *file;
	}
	return NULL;
}

/* Lets go of the lock while it reads. */
static int read_file(struct keeper *keeper, int fd, const char *path, struct watched_file **ret, struct error *err)
{
	CLEANUP(watched_file_freep) struct watched_file *file = NULL;

	pthread_mutex_unlock(&keeper->lock);
	int r = watched_file_new(keeper->service, fd, path, &keeper->doorbell, keeper->cancel[0], &file, err);
	pthread_mutex_lock(&keeper->lock);
	if (r < 0)
		return r;

	struct build *build = keeper_find(keeper, file->plan.binary_id);
	if (!build) {
		if (build_new(keeper->service, file->plan.binary_id, path, &build, err) < 0)
			return err->code;
		keeper_add(keeper, build);
	}
	build_add_file(build, file);
	*ret = TAKE(file);
	return 0;
}

static void make_current(struct watch *watch, struct watched_file *file)
{
	watch->current = file;
	watch->problem.code = 0;
	vec_each(held, &watch->files)
		if (*held == file)
			return;
	vec_push(&watch->files, file);
	file->users++;
}

int watch_point_at(struct keeper *keeper, struct watch *watch, int fd, bool rearm, struct error *err)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_set(err, -errno, "%m");

	struct watched_file *file = find_file(keeper, &status);
	if (!file && read_file(keeper, fd, watch->path, &file, err) < 0)
		return err->code;
	make_current(watch, file);
	keeper_stir(keeper);
	if (rearm)
		build_restart(file->build);
	if (!file->arming.set)
		build_arm(file->build, &keeper->lock);
	pthread_mutex_unlock(&keeper->lock);
	plan_cache(keeper->service, file->fd, &file->plan);
	pthread_mutex_lock(&keeper->lock);
	return keeper->stopping ? error_set(err, -ECANCELED, "profd is stopping") : 0;
}

void watch_drop_unneeded(struct watch *watch)
{
	for (size_t i = watch->files.count; i--;) {
		struct watched_file *file = watch->files.items[i];
		bool spoiled = file->spoiled, replaced = file != watch->current;

		if (replaced && !presence_count(file->presence))
			presence_scan(file->presence);
		if (spoiled || (replaced && !presence_count(file->presence)))
			let_go(watch, i);
	}
}

static bool was_tried(const struct watch *watch, const struct stat *status)
{
	return watch->problem.code && same_inode(&watch->tried, status) && watch->tried.st_size == status->st_size &&
	       memcmp(&watch->tried.st_ctim, &status->st_ctim, sizeof(status->st_ctim)) == 0 &&
	       clock_monotonic_ns() < watch->retry_ns;
}

static void note_problem(const struct keeper *keeper, struct watch *watch, const struct stat *status,
			 const struct error *problem)
{
	if (watch->problem.code != problem->code && !keeper->stopping)
		log_line("cannot watch %s: %s", watch->path, problem->message);
	watch->problem = *problem;
	watch->current = NULL;
	watch->tried = *status;
	/* A writer closes the file without leaving a trace in its status. */
	watch->retry_ns = clock_monotonic_ns() + MIN(keeper->service->config->watch.retry_ns,
						     problem->code == -ETXTBSY ? 2 * FOLLOW_NS : INT64_MAX);
}

void watch_follow(struct keeper *keeper, struct watch *watch)
{
	struct stat status = { 0 };
	struct error err;

	/* A slow file system must not hold up the keeper. */
	pthread_mutex_unlock(&keeper->lock);
	CLEANUP(closep) int fd = open_regular(watch->path);
	if (fd >= 0)
		fstat(fd, &status);
	pthread_mutex_lock(&keeper->lock);

	if ((watch->current && !watch->current->spoiled && same_inode(&watch->current->status, &status)) ||
	    was_tried(watch, &status))
		return;
	if ((fd < 0 ? error_set(&err, fd, "%m") : watch_point_at(keeper, watch, fd, false, &err)) < 0)
		note_problem(keeper, watch, &status, &err);
	else
		log_line("following %s to the file that is there now", watch->path);
}

static json_t *add_row(json_t *rows, const struct watch *watch, const struct watched_file *file)
{
	json_t *row = json_pack("{so sb sb ss}", "path", json_text(watch->path), "follows", watch->follows, "replaced",
				file && file != watch->current, "state", watch->problem.code ? "failed" : "waiting");

	if (file)
		build_describe(file->build, file, row);
	json_array_append_new(rows, row);
	return row;
}

void watch_describe(const struct watch *watch, json_t *rows)
{
	json_t *row = add_row(rows, watch, watch->current);

	if (!watch->current)
		json_put(row, "problem",
			 json_text(watch->problem.code ? watch->problem.message
				   : watch->follows    ? "it is being read"
						       : "it was changed in place; run profctl watch again"));
	vec_each(file, &watch->files)
		if (*file != watch->current)
			add_row(rows, watch, *file);
}
