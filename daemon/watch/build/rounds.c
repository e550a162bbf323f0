/*
 * Gives the functions that have run a probe again: after a start-up, and then at long intervals. A round is a probe set
 * of its own beside each file's first. It gives way first to every budget, so it does not cost the watch its time.
 */
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* Some code runs after a process has hit its finisher. */
#define ENDING_NS NS_PER_SECOND
/* Start-ups bring at most this many rounds in one interval. */
#define EXTRA_ROUNDS 24

/* The latest of all files, without `first_start_ns`. */
static struct turnover turnover_of(const struct watched_build *build)
{
	struct turnover latest = { 0 };

	vec_each(file, &build->files) {
		const struct turnover turnover = presence_turnover((*file)->presence);

		latest.last_start_ns = MAX(latest.last_start_ns, turnover.last_start_ns);
		latest.exit_ns = MAX(latest.exit_ns, turnover.exit_ns);
	}
	return latest;
}

static size_t count_processes(const struct watched_build *build)
{
	size_t count = 0;

	vec_each(file, &build->files)
		count += watched_file_processes(*file);
	return count;
}

/* Says more of a hit that is entered already. */
static void amend(struct ledger *ledger, struct mark mark, uint8_t kind)
{
	mark.kinds |= kind;
	vec_push(&ledger->entries.marks, mark);
}

static void note_exit_code(struct watched_build *build, int64_t exit_ns, struct moment now)
{
	struct marks *recent = &build->ledger->recent;
	size_t kept = 0;

	vec_each(mark, recent) {
		const int64_t age_ns = now.wall_ns - mark->last_ns;

		if (exit_ns && now.monotonic_ns - exit_ns <= age_ns + ENDING_NS)
			amend(build->ledger, *mark, MARK_AT_EXIT);
		else if (age_ns < build->budget.limits->start_up_ns)
			recent->items[kept++] = *mark;
	}
	recent->count = kept;
}

void rounds_collect(struct watched_build *build)
{
	struct rounds *rounds = &build->rounds;
	const struct turnover turnover = turnover_of(build);
	const struct moment now = moment_now();

	vec_each(file, &build->files) {
		collect_marks(*file, (*file)->set, &(*file)->collected, build->ledger);
		collect_marks(*file, (*file)->round.set, &(*file)->round.collected, build->ledger);
	}
	note_exit_code(build, turnover.exit_ns, now);

	/* A process must have outlived its start-up, and then have run with the round for as long again. */
	const int64_t start_up_ns = build->budget.limits->start_up_ns;
	if (ledger_state(build->ledger) != WATCH_ARMED || !count_processes(build) || !build->ledger->dormant.count ||
	    rounds->tried_ns < turnover.last_start_ns + start_up_ns ||
	    now.monotonic_ns < rounds->tried_ns + start_up_ns)
		return;
	vec_each(mark, &build->ledger->early)
		if (map_get(&build->ledger->dormant, mark->vaddr))
			amend(build->ledger, *mark, MARK_START_UP);
	marks_clear(&build->ledger->early);
}

int64_t rounds_wait_ns(const struct watched_build *build)
{
	const struct watch_config *limits = build->budget.limits;
	const struct rounds *rounds = &build->rounds;
	const int64_t settled_ns = (turnover_of(build).last_start_ns ?: build->budget.armed_ns) + limits->start_up_ns;
	int64_t due_ns = rounds->tried_ns ? rounds->due_ns : settled_ns;

	/* Without a process the probes would only slow the next start. */
	if (build->stopped || ledger_state(build->ledger) != WATCH_ARMED || !build->ledger->ran.count ||
	    !count_processes(build) || build->shares.count)
		return INT64_MAX;
	if (rounds->tried_ns && rounds->tried_ns < settled_ns)
		due_ns = MIN(due_ns, MAX(settled_ns, rounds->tried_ns + limits->rearm_interval_ns / EXTRA_ROUNDS));
	return due_ns - clock_monotonic_ns();
}

/* One for each file of the build. */
struct attempt {
	struct probe_places sites;
	struct file_round round;
	size_t processes;
};

/* Setting a probe gives each process its own copy of the page, forks too. */
static bool prepare(struct watched_build *build, struct attempt *attempts, struct error *why)
{
	struct budget trial = { build->budget.limits };
	struct probe_costs costs = { 0 };

	for (size_t i = 0; i < build->files.count; i++) {
		struct watched_file *file = build->files.items[i];

		if (!file->set)
			continue;
		file->being_armed = true;
		attempts[i].processes = watched_file_processes(file);
		attempts[i].round.bytes = watched_file_choose(file, build->ledger, true, &attempts[i].sites);
		costs.memory_bytes += file->footprint.bytes + attempts[i].round.bytes * attempts[i].processes;
	}
	return budget_check(&trial, &costs, clock_monotonic_ns(), why) == WATCH_ARMED;
}

/* The last round goes only now, so a function that was dormant in it is never without a probe. */
static void install(struct watched_build *build, struct attempt *attempts)
{
	struct ledger *ledger = build->ledger;

	for (size_t i = 0; i < build->files.count; i++) {
		struct watched_file *file = build->files.items[i];

		watched_file_end_round(file, ledger);
		if (!file->set)
			continue;
		file->round = attempts[i].round;
		attempts[i].round.set = NULL;
		presence_set_round(file->presence, file->round.set);
		vec_each(site, &attempts[i].sites)
			map_put(&ledger->dormant, site->entry_vaddr, ledger);
	}
	for (size_t i = 0; i < build->files.count; i++) {
		const struct probe_set *set = build->files.items[i]->round.set;

		for (size_t at = 0; set && at < attempts[i].sites.count; at++)
			if (probe_set_state(set, at, NULL) == PROBE_REFUSED)
				map_remove(&ledger->dormant, attempts[i].sites.items[at].entry_vaddr);
	}
	/* Before the round's hits are entered, so that all hosts and rounds can share one roster. */
	ledger_begin(ledger, ledger_state(ledger), moment_now());
	vec_each(file, &build->files)
		watched_file_note_running(*file, ledger, true);
}

void rounds_arm(struct watched_build *build, pthread_mutex_t *lock)
{
	const size_t count = build->files.count;
	const int64_t interval_ns = build->budget.limits->rearm_interval_ns;
	CLEANUP(freep) struct attempt *attempts = xcalloc(count, sizeof(*attempts));
	struct rounds *rounds = &build->rounds;
	struct error why;

	vec_each(file, &build->files)
		presence_scan((*file)->presence);

	bool ok = prepare(build, attempts, &why);
	pthread_mutex_unlock(lock);
	for (size_t i = 0; i < count && ok; i++)
		ok = !attempts[i].sites.count ||
		     probe_set_new(&(struct probe_request){ build->files.items[i]->fd, &attempts[i].sites, 0,
							    &(struct probe_places){ 0 }, attempts[i].processes },
				   &attempts[i].round.set, &why) == 0;
	pthread_mutex_lock(lock);

	build_account(build, false);
	if (!ok)
		log_line("not probing again what has run in %s: %s", build->path, why.message);
	else if (build->state == WATCH_ARMED && !build->stopped)
		install(build, attempts);
	for (size_t i = 0; i < count; i++) {
		collect_marks(build->files.items[i], attempts[i].round.set, &(struct probe_cursor){ 0 }, build->ledger);
		probe_set_free(attempts[i].round.set);
		probe_places_clear(&attempts[i].sites);
		build->files.items[i]->being_armed = false;
	}
	marks_normalize(&build->ledger->early);
	rounds->budget = (struct budget){ build->budget.limits };
	rounds->tried_ns = clock_monotonic_ns();
	/* Up to a quarter early, so that the builds of a host and the hosts of a fleet drift apart. */
	rounds->due_ns = rounds->tried_ns + interval_ns -
			 (int64_t)(hash_word((uint64_t)rounds->tried_ns) % (uint64_t)(interval_ns / 4));
	build_end_arming(build);
}

bool rounds_check_budgets(struct watched_build *build, struct probe_costs costs)
{
	bool has_round = false;
	struct error why;

	rounds_collect(build);
	vec_each(file, &build->files) {
		struct file_round *round = &(*file)->round;

		if (!round->set)
			continue;

		const struct probe_counts now = probe_set_counts(round->set);
		has_round = true;
		costs.memory_bytes += round->bytes * watched_file_processes(*file);
		costs.placements += costs.starts * now.armed;
		costs.traps += now.traps - round->charged.traps;
		round->charged = now;
	}
	if (has_round && budget_check(&build->rounds.budget, &costs, clock_monotonic_ns(), &why) != WATCH_ARMED) {
		map_clear(&build->ledger->dormant);
		ledger_begin(build->ledger, ledger_state(build->ledger), moment_now());
		vec_each(file, &build->files)
			watched_file_end_round(*file, build->ledger);
		log_line("no longer probing what has run in %s, until the next round: %s", build->path, why.message);
	}
	return costs.traps > 0;
}
