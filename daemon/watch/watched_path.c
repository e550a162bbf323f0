#include "daemon/watch/watched_path.h"

#include "collector/probes/proof/audit.h"
#include "common/base/text/text.h"

/* The time that a start which the gate has let go is given to load its file. */
#define LOADING_NS (10 * NS_PER_SECOND)

static void let_go(struct monitor *monitor, struct watched_path *watch, size_t position, enum watch_state marker)
{
	struct watched_file *file = watch->files.items[position];

	watch->files.items[position] = watch->files.items[--watch->files.count];
	file->users--;
	if (watch->current == file)
		watch->current = NULL;
	if (!file->users)
		monitor_remove_file(monitor, file, marker);
}

void watched_path_account(struct watched_path *watch)
{
	if (watch->gap)
		ledger_extend(&watch->gap->ledger, moment_now(), (struct ledger_progress){ 0 });
}

static void end_gap(struct watched_path *watch, enum watch_state marker)
{
	if (!watch->gap)
		return;
	watched_path_account(watch);
	ledger_begin(&watch->gap->ledger, marker, moment_now());
	TAKE(watch->gap)->closed = true;
}

static void begin_gap(struct monitor *monitor, struct watched_path *watch, enum watch_state state)
{
	watched_path_account(watch);
	watch->gap = watch->gap ?: journal_open_account(&monitor->journal, watch->path);
	if (ledger_state(&watch->gap->ledger) != state)
		ledger_begin(&watch->gap->ledger, state, moment_now());
}

void watched_path_free(struct monitor *monitor, struct watched_path *watch)
{
	while (watch->files.count)
		let_go(monitor, watch, 0, WATCH_OFF);
	end_gap(watch, WATCH_OFF);
	vec_clear(&watch->files);
	route_clear(&watch->route);
	free(watch->settings.suspension);
	free(watch->contained_in);
	free(watch->path);
	free(watch);
}

/* On overlayfs a change of mode or owner gives the file another real inode, and stat() does not show it. The copy
 * reads the file, so the probes may be lifted just then. */
static bool has_moved_up(const struct watched_file *file, int fd)
{
	if (protection_guards_another(&file->protection, fd))
		return true;
	return file->set && !audit_file_has_probes(fd, file->set) && probe_set_failure(file->set, NULL, NULL) == 0;
}

static struct watched_file *find_file(const struct monitor *monitor, int fd, const struct stat *status)
{
	vec_each(build, &monitor->builds) {
		build_listen(*build);
		vec_each(file, &(*build)->files) {
			if ((*file)->spoiled || !same_inode(&(*file)->status, status))
				continue;
			if (!has_moved_up(*file, fd))
				return *file;
			build_account(*build, true);
			build_spoil_file(*build, *file);
		}
	}
	return NULL;
}

static bool wants_lines(const struct watched_path *watch)
{
	return watch->settings.lines || watch->lines_by_config;
}

/* Lets go of the lock while it reads. */
static int read_file(struct monitor *monitor, const struct watched_path *watch, int fd, struct watched_file **ret,
		     struct error *err)
{
	const bool unprotected = watch->settings.unprotected || monitor->setup.config->unprotected;
	struct watched_file *file = NULL;

	pthread_mutex_unlock(&monitor->lock);

	const int r = watched_file_new(&monitor->context, fd, watch->path, unprotected, wants_lines(watch), &file, err);
	pthread_mutex_lock(&monitor->lock);
	if (r < 0)
		return r;
	/* Inode numbers are reused, so a mapping from before the file's last change was of another file. */
	if (watch->followed_ns)
		file->deployed_ns = MAX(watch->followed_ns, MIN(timespec_ns(file->status.st_ctim), clock_wall_ns()));
	file->trusted = watch->trusted;
	/* Samples name the file by its path in the container, and that of its layer means nothing to a user. */
	if (watch->contained_in) {
		free(file->plan.introduction->real_path);
		file->plan.introduction->real_path = xstrdup(watch->path);
	}
	monitor_add_file(monitor, file, watch->path);
	*ret = file;
	return 0;
}

/* A file that several watches hold keeps its blocks if it has them. Lets go of the lock while it reads. */
static int plan_again(struct monitor *monitor, const struct watched_path *watch, struct watched_file *file,
		      struct error *err)
{
	CLEANUP(plan_clear) struct probe_plan plan = { .lines = wants_lines(watch) };

	if (file->plan.lines == plan.lines || (file->plan.lines && file->users > (watch->current == file)))
		return 0;
	pthread_mutex_unlock(&monitor->lock);

	const int r =
		plan_make(&monitor->context.planner, file->fd, watch->path, monitor->context.cancel_fd, &plan, err);
	pthread_mutex_lock(&monitor->lock);
	if (r < 0)
		return r;
	if (watched_file_changed(file))
		return error_set(err, -ETXTBSY, "it changed while it was read; try again when it is complete");
	build_change_plan(file->build, file, &plan);
	return 0;
}

static void hold(struct watched_path *watch, struct watched_file *file)
{
	vec_each(held, &watch->files)
		if (*held == file)
			return;
	vec_push(&watch->files, file);
	file->users++;
}

static void arm(struct monitor *monitor, struct watched_file *file)
{
	monitor_wake(monitor);
	if (!file->set && (file->build->state == WATCH_ARMED || build_wants_retry(file->build)))
		build_arm(file->build, &monitor->lock);
}

/* Why the time before a newly read file of the path cannot count, or WATCH_ARMED. */
static enum watch_state find_void(const struct watched_path *watch, const struct watched_file *file)
{
	if (watch->last.is_format_1)
		return WATCH_UNPROVEN;
	/* A daemon that starts finds another build than it left. */
	if (watch->last.binary_id && watch->resumed && !file->plan.file.latest_ns)
		return WATCH_UNSEEN_DEPLOY;
	return watch->unguarded && watch->followed_ns ? WATCH_UNSEEN_DEPLOY : WATCH_ARMED;
}

int watched_path_point_at(struct monitor *monitor, struct watched_path *watch, int fd, bool rearm, struct error *err)
{
	const int64_t began_ns = clock_wall_ns();
	struct stat status;

	if (fstat(fd, &status) < 0)
		return error_set(err, -errno, "%m");

	struct watched_file *file = find_file(monitor, fd, &status);
	const bool is_new = !file;
	if ((is_new ? read_file(monitor, watch, fd, &file, err) : plan_again(monitor, watch, file, err)) < 0)
		return err->code;
	hold(watch, file);
	watch->current = file;
	watch->problem.code = 0;
	if (rearm)
		build_restart(file->build);
	arm(monitor, file);

	/* The forgotten hits also bore on the watched time of the program's other builds, so that time is void. */
	const enum watch_state cause = rearm ? WATCH_FORGOTTEN : is_new ? find_void(watch, file) : WATCH_ARMED;
	if (cause != WATCH_ARMED)
		build_void(file->build, cause);
	watch->last = (struct last_watch){ 0 };
	watch->unguarded = false;
	end_gap(watch, WATCH_ENDED);
	file->needed_ns = 0;
	watch->followed = status;
	watch->followed_ns = began_ns;
	return monitor->stopping ? error_set(err, -ECANCELED, "profd is stopping") : 0;
}

/* Whether no program can be started at the path for now. */
static bool leads_to_no_program(int code)
{
	return code == -ENOENT || code == -ENOTDIR || code == -ESRCH || code == -ETXTBSY || code == -ENOEXEC;
}

static void adopt(struct monitor *monitor, struct watched_path *watch, const char *path,
		  const struct file_states *started)
{
	struct stat status;
	bool is_started = false;

	pthread_mutex_unlock(&monitor->lock);
	if (stat(path, &status) == 0)
		vec_each(other, started)
			is_started |= same_inode(other, &status);

	CLEANUP(closep) int fd = is_started ? open_regular(path) : -1;
	pthread_mutex_lock(&monitor->lock);
	if (fd < 0 || fstat(fd, &status) < 0)
		return;

	struct watched_file *file = find_file(monitor, fd, &status);
	struct error err = { 0 };
	if (file || read_file(monitor, watch, fd, &file, &err) == 0) {
		hold(watch, file);
		file->needed_ns = clock_monotonic_ns() + LOADING_NS;
		arm(monitor, file);
	} else if (!leads_to_no_program(err.code) && watch->current) {
		log_line("cannot watch %s: %s", path, err.message);
		build_void(watch->current->build, WATCH_FAILED);
	}
}

void watched_path_adopt(struct monitor *monitor, struct watched_path *watch, const struct file_states *started)
{
	vec_each(path, &watch->route.releases)
		if (started->count)
			adopt(monitor, watch, *path, started);
}

char *watched_path_stored_name(const struct watched_path *watch)
{
	return watch->contained_in ? xasprintf("%s\n%c%s", watch->contained_in, CONTAINED_MARK, watch->path)
				   : xstrdup(watch->path);
}

void watched_path_check_harm(struct monitor *monitor, struct watched_path *watch)
{
	vec_each(file, &watch->files) {
		if ((*file)->build->state != WATCH_SUSPENDED || watch->settings.suspension)
			continue;
		watch->settings.suspension =
			xasprintf("%s; to arm it again all the same, run `profctl watch --resume` on it",
				  (*file)->build->problem.message);
		log_line("the watch of %s is suspended: %s", watch->path, watch->settings.suspension);

		CLEANUP(freep) char *name = watched_path_stored_name(watch);
		if (watch->follows || watch->contained_in)
			journal_note_watch(&monitor->journal, name, WATCH_CHANGED, &watch->settings);
	}
	if (!watch->settings.suspension)
		return;
	while (watch->files.count)
		let_go(monitor, watch, 0, WATCH_ENDED);
	if (!watch->gap || ledger_state(&watch->gap->ledger) != WATCH_SUSPENDED) {
		begin_gap(monitor, watch, WATCH_SUSPENDED);
		monitor_wake(monitor);
	}
}

void watched_path_drop_unneeded(struct monitor *monitor, struct watched_path *watch)
{
	for (size_t i = watch->files.count; i--;) {
		struct watched_file *file = watch->files.items[i];
		const bool replaced = clock_monotonic_ns() >= file->needed_ns && file != watch->current;

		if (replaced && !watched_file_processes(file))
			presence_scan(file->presence);
		if (file->spoiled || (replaced && !watched_file_processes(file)))
			let_go(monitor, watch, i, WATCH_ENDED);
	}
}

void watched_path_note_problem(struct monitor *monitor, struct watched_path *watch, const struct stat *status,
			       const struct error *problem)
{
	if (monitor->stopping)
		return;
	if (watch->problem.code != problem->code && problem->code != -ETXTBSY)
		log_line("cannot watch %s: %s", watch->path, problem->message);
	watch->problem = *problem;
	watch->current = NULL;
	/* A writer closes the file without leaving a trace in its status, so such a file is tried each time. */
	watch->followed = problem->code == -ETXTBSY ? (struct stat){ 0 } : *status;
	watch->retry_ns = clock_monotonic_ns() + monitor->setup.config->retry_ns;
	begin_gap(monitor, watch, leads_to_no_program(problem->code) ? WATCH_NO_FILE : WATCH_FAILED);
}

void watched_path_follow(struct monitor *monitor, struct watched_path *watch)
{
	const int64_t began_ns = clock_wall_ns();
	struct stat status = { 0 };
	struct error err;

	/* A slow file system must not hold up the monitor. */
	pthread_mutex_unlock(&monitor->lock);
	int r = stat(watch->path, &status) < 0 ? -errno : 0;
	const bool unchanged = r == 0 && same_state(&watch->followed, &status);
	pthread_mutex_lock(&monitor->lock);

	const struct watched_file *before = watch->current && !watch->current->spoiled ? watch->current : NULL;
	/* If the path leads nowhere, as /proc/PID/root does after that process, the file can still be run by others. */
	if (before && (unchanged || leads_to_no_program(r))) {
		watch->followed_ns = began_ns;
		return;
	}
	if (watch->problem.code && unchanged && clock_monotonic_ns() < watch->retry_ns)
		return;
	pthread_mutex_unlock(&monitor->lock);
	CLEANUP(closep) int fd = open_regular(watch->path);
	pthread_mutex_lock(&monitor->lock);

	r = fd < 0 ? error_set(&err, fd, "%m") : watched_path_point_at(monitor, watch, fd, false, &err);
	if (r < 0)
		watched_path_note_problem(monitor, watch, &status, &err);
	else if (watch->current != before)
		log_line("following %s to the file that is there now", watch->path);
	/* Notes the time, since a file that appears later cannot have been started before it. */
	if (fd < 0)
		watch->followed_ns = began_ns;
}

bool watched_path_is_of_library(const struct watched_path *watch)
{
	return strstr(text_basename(watch->path), ".so") || (watch->current && watch->current->plan.file.is_library);
}

static json_t *add_row(json_t *rows, const struct watched_path *watch, const struct watched_file *file)
{
	json_t *row = json_pack("{so sb sb ss}", "path", json_text(watch->path), "follows",
				watch->follows || watch->contained_in, "replaced", file && file != watch->current,
				"state", watch->problem.code ? "failed" : "waiting");

	json_put(row, "lines", json_boolean(file ? file->plan.lines : wants_lines(watch)));
	if (file)
		build_describe(file->build, file, row);
	json_array_append_new(rows, row);
	return row;
}

void watched_path_describe(const struct watched_path *watch, json_t *rows)
{
	json_t *row = add_row(rows, watch, watch->current);

	if (watch->settings.suspension) {
		json_put(row, "state", json_string("suspended"));
		json_put(row, "problem", json_text(watch->settings.suspension));
	} else if (!watch->current)
		json_put(row, "problem",
			 json_text(watch->problem.code ? watch->problem.message
				   : watch->follows || watch->contained_in
					   ? "it is being read"
					   : "it was changed in place; run profctl watch again"));
	vec_each(file, &watch->files)
		if (*file != watch->current)
			add_row(rows, watch, *file);
}
