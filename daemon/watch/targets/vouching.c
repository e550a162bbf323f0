#include "daemon/watch/targets/vouching.h"

#include "collector/live/task_scan.h"
#include "common/base/text/text.h"

struct service_time {
	int64_t proven_ns;  /* since the last settlement */
	int64_t started_ns; /* monotonic: none of its processes is older */
};

/* A suspend makes a process seem older, and so does the rounding to ticks. Neither can gain it time. */
static int64_t oldest_start_ns(const struct watched_file *file)
{
	CLEANUP(id_list_clear) struct id_list pids = { 0 };
	const int64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	/* A fork may be young although its program started long ago. */
	int64_t oldest_ns = presence_turnover(file->presence).last_start_ns;
	const int64_t now_ns = clock_monotonic_ns();
	struct procfs_stat process;
	struct timespec uptime;

	clock_gettime(CLOCK_BOOTTIME, &uptime);
	presence_list(file->presence, HOLDER_SEEN, &pids);
	vec_each(pid, &pids)
		if (procfs_read_stat(*pid, &process))
			oldest_ns =
				MIN(oldest_ns, now_ns - timespec_ns(uptime) + (int64_t)process.start_ticks * tick_ns);
	return oldest_ns;
}

/* False if the program is blind, or is a server that has stopped. */
static bool add_program(const struct watched_path *watch, struct service_time *time)
{
	bool runs = false, serves = false;

	if (watch->settings.suspension || (watch->problem.code && watch->problem.code != -ENOENT))
		return false;
	vec_each(file, &watch->files) {
		const struct watched_build *build = (*file)->build;

		if (build->state != WATCH_ARMED || ledger_state(build->ledger) != WATCH_ARMED)
			return false;
		serves |= shares_has_server(build);
		if (!watched_file_processes(*file))
			continue;
		runs = true;
		time->proven_ns = MAX(time->proven_ns, MIN(build->proven_ns, presence_age_ns((*file)->presence)));
		time->started_ns = MIN(time->started_ns, oldest_start_ns(*file));
	}
	return runs || !serves;
}

static bool was_loaded(const struct watched_path *watch)
{
	return watch->current && (watch->current->build->ledger->ran.count || watched_file_processes(watch->current));
}

/* A namesake may be the same plug-in in a later release. */
static bool is_unused(const struct watched_paths *members, const struct watched_path *plug_in)
{
	if (!plug_in->current || plug_in->problem.code || !watched_path_is_of_library(plug_in))
		return false;
	vec_each(other, members)
		if (was_loaded(*other) && streq(text_basename((*other)->path), text_basename(plug_in->path)))
			return false;
	return true;
}

void vouching_offer(const struct watched_paths *members)
{
	struct service_time time = { 0, INT64_MAX };

	vec_each(watch, members)
		if (!watched_path_is_of_library(*watch) && !add_program(*watch, &time))
			return;
	vec_each(watch, members) {
		struct watched_build *build =
			time.proven_ns && is_unused(members, *watch) ? (*watch)->current->build : NULL;

		/* An older process may have used it, and unloaded it, before it had probes. */
		if (!build || build->state != WATCH_ARMED || time.started_ns < build->ledger->sound_ns)
			continue;
		build->vouched.loaded_ns = MAX(build->vouched.loaded_ns, time.proven_ns);
		build->vouched.starts |= build->vouched_since_ns != build->ledger->sound_ns;
		build->vouched_since_ns = build->ledger->sound_ns;
	}
}

void vouching_settle(struct monitor *monitor)
{
	vec_each(build, &monitor->builds) {
		if ((*build)->vouched.loaded_ns)
			build_account(*build, false);
		(*build)->vouched = (struct ledger_progress){ 0 };
		(*build)->proven_ns = 0;
	}
}
