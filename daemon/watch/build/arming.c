/* Sets the probes of a build, if that harms nobody and is within the budgets. */
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* One for each file of the build. */
struct attempt {
	struct probe_places sites;
	struct probe_set *set;
	size_t processes;
	bool wanted;
};

/*
 * Functions that are known to have run get no probe. They are marked in this run too, so that its periods are
 * never kept without those marks.
 */
static void note_known(struct watched_build *build, struct watched_file *file)
{
	/* One that rounds have found dormant stays so, or each restart of profd would be a hole in its watch. */
	const int64_t long_ago_ns = clock_wall_ns() - 2 * build->budget.limits->rearm_interval_ns;
	const bool is_first = build->state != WATCH_ARMED && !build->ledger->ran.count;

	vec_each(probe, &file->plan.probes) {
		if (is_first && probe->ran && probe->last_ns && probe->last_ns < long_ago_ns)
			map_put(&build->ledger->dormant, probe->place.entry_vaddr, build);
		if (probe->ran)
			ledger_add_mark(build->ledger, (struct mark){ probe->place.entry_vaddr, (uint8_t)probe->ran,
								      probe->ran_ns, probe->ran_ns });
	}
}

/* False, with the build in another state, if probes would harm a process now. Otherwise readers wait from now on. */
static bool make_way(struct watched_build *build)
{
	int32_t pid = -1;
	struct error why;

	/* Known readers are checked first, because no scan of /proc is needed while one of them lasts. */
	vec_each(file, &build->files)
		if (pid < 0 && !(*file)->set && !(*file)->spoiled)
			pid = file_guard_find_reader(&(*file)->protection.guard);
	for (size_t i = 0; i < build->files.count && pid < 0; i++) {
		struct watched_file *file = build->files.items[i];

		presence_scan(file->presence);
		if (file->set || file->spoiled)
			continue;

		const int32_t mover = watched_file_find_mover(file);
		if (mover) {
			error_format(&why, -ENOTRECOVERABLE,
				     "PID %d has moved its code, as to huge pages, and a probe that is copied along "
				     "kills a program",
				     mover);
			build_suspend(build, &why);
			return false;
		}
		do
			pid = watched_file_find_reader(file);
		while (pid < 0 && !file_guard_begin_arming(&file->protection.guard, build->budget.limits->hold_ns));
	}
	if (pid >= 0)
		build_wait_for_reader(build, pid);
	return pid < 0;
}

static enum watch_state prepare(struct watched_build *build, struct attempt *attempts, struct error *why)
{
	struct probe_costs costs = budget_no_costs(&build->budget, build->files.count);

	for (size_t i = 0; i < build->files.count; i++) {
		struct watched_file *file = build->files.items[i];

		if (file->spoiled)
			continue;
		note_known(build, file);
		attempts[i].wanted = file->being_armed = !file->set;
		if (attempts[i].wanted) {
			const bool is_slice = !build->shares.count && file->plan.slices > 1;

			file->share = is_slice ? slices_choose(build, &file->plan) : build->shares.armed;
			build->slices.waits |= is_slice;
			presence_expect_share(file->presence,
					      file->share.to_vaddr ? hash_bytes(&file->share, sizeof(file->share)) : 0,
					      is_slice);
		}
		attempts[i].processes = watched_file_processes(file);
		watched_file_charge(file, &costs);
		/* Arming gives each process that has the file by now a copy of its own, forks too. */
		if (attempts[i].wanted)
			costs.memory_bytes += watched_file_choose(file, build->ledger, false, &attempts[i].sites) *
					      attempts[i].processes;
	}
	return budget_check(&build->budget, &costs, clock_monotonic_ns(), why);
}

static void install(struct watched_build *build, struct attempt *attempts)
{
	/* The monitor may have backed off meanwhile, and then the retry will arm them all. */
	for (size_t i = 0; i < build->files.count; i++)
		if (!build->files.items[i]->spoiled && !build->files.items[i]->set && !attempts[i].wanted)
			return;
	if (build->stopped || !build_has_sound_file(build) || build->state == WATCH_SUSPENDED)
		return;

	bool missed = false;
	for (size_t i = 0; i < build->files.count; i++)
		if (attempts[i].wanted && !build->files.items[i]->spoiled)
			missed |= watched_file_install(build->files.items[i], TAKE(attempts[i].set));
	if (build->state != WATCH_ARMED && build->state != WATCH_OFF && build->state != WATCH_READER)
		log_line("watching %s again", build->path);
	build_set_roster(build);
	vec_each(file, &build->files)
		watched_file_note_running(*file, build->ledger, false);
	ledger_begin(build->ledger, build_armed_state(build), moment_now());
	build->budget.armed_ns = clock_monotonic_ns();
	build->state = WATCH_ARMED;
	if (missed)
		build_void(build, WATCH_UNSEEN_START);
	build_take_missed_starts(build);
}

static void set_probes(struct watched_build *build, pthread_mutex_t *lock)
{
	const size_t count = build->files.count;
	CLEANUP(freep) struct attempt *attempts = xcalloc(count, sizeof(*attempts));
	struct error why;
	enum watch_state state = prepare(build, attempts, &why);
	pthread_mutex_unlock(lock);
	for (size_t i = 0; i < count && state == WATCH_ARMED; i++)
		if (attempts[i].wanted && watched_file_set_probes(build->files.items[i], &attempts[i].sites,
								  attempts[i].processes, &attempts[i].set, &why) < 0)
			state = WATCH_FAILED;
	pthread_mutex_lock(lock);

	build_account(build, false);
	if (state == WATCH_ARMED)
		install(build, attempts);
	else if (!build->stopped && build_has_sound_file(build) && build->state != WATCH_SUSPENDED)
		build_back_off(build, state, &why);
	for (size_t i = 0; i < count; i++) {
		/* Hits count even if their probes were never installed in the build. */
		collect_marks(build->files.items[i], attempts[i].set, &(struct probe_cursor){ 0 }, build->ledger);
		probe_set_free(attempts[i].set);
		probe_places_clear(&attempts[i].sites);
		build->files.items[i]->being_armed = false;
	}
}

void build_arm(struct watched_build *build, pthread_mutex_t *lock)
{
	build_drop_changed(build);
	if (!build->stopped && build_has_sound_file(build) && make_way(build))
		set_probes(build, lock);
	build_end_arming(build);
}

void build_end_arming(struct watched_build *build)
{
	vec_each(file, &build->files) {
		if (!(*file)->set)
			file_guard_note_lifted(&(*file)->protection.guard);
		protection_wake_gate(&(*file)->protection);
	}
	/* Whoever came meanwhile has been kept waiting, as the new probes could not be lifted yet. */
	build_listen(build);
}

bool build_wants_retry(const struct watched_build *build)
{
	if (build->state == WATCH_ARMED || build->state == WATCH_SUSPENDED || build->stopped ||
	    !build_has_sound_file(build))
		return false;
	return build->state == WATCH_READER || clock_monotonic_ns() >= build->budget.retry_ns;
}
