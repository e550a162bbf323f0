/* The ways in which a build loses its probes. */
#include <signal.h>

#include "common/base/text/quantity.h"
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* How long starts wait for a reader to be done. Those that go on without probes are unseen. */
#define BRIEF_READER_NS (2 * NS_PER_SECOND)
#define LONGEST_READER_PAUSE_NS (5 * NS_PER_SECOND)

void build_begin_disarm(struct watched_build *build)
{
	vec_each(file, &build->files) {
		if ((*file)->set)
			probe_set_begin_disarm((*file)->set);
		if ((*file)->round.set)
			probe_set_begin_disarm((*file)->round.set);
	}
}

void build_disarm(struct watched_build *build)
{
	build_begin_disarm(build);
	vec_each(file, &build->files)
		watched_file_disarm(*file, build->ledger);
}

void build_hold_starts(struct watched_build *build, int64_t wait_ns)
{
	vec_each(file, &build->files) {
		file_guard_hold_starts(&(*file)->protection.guard, wait_ns);
		protection_wake_gate(&(*file)->protection);
	}
}

/* The probes are lifted for as long as the process needs the file's true bytes. */
void build_wait_for_reader(struct watched_build *build, int32_t pid)
{
	const struct moment now = moment_now();
	struct procfs_stat stat = { .comm = "unknown" };

	if (build->state != WATCH_READER) {
		ledger_begin(build->ledger, WATCH_READER, now);
		build_hold_starts(build, build->budget.limits->hold_ns);
		build_disarm(build);
		build_hold_starts(build, BRIEF_READER_NS);
		build->paused_ns = now.monotonic_ns;
		build->state = WATCH_READER;
	}
	build->budget.retry_ns =
		now.monotonic_ns + MIN((now.monotonic_ns - build->paused_ns) / 4, LONGEST_READER_PAUSE_NS);

	const int32_t debugger = debugger_of(pid);
	procfs_read_stat(debugger ?: pid, &stat);
	error_format(&build->problem, -EBUSY, "PID %d (%s) is %s", debugger ?: pid, stat.comm,
		     debugger ? "debugging a process of the file" : "reading the file");
}

/* This is final: the watches that hold the build see this state, and let go of it. */
void build_suspend(struct watched_build *build, const struct error *why)
{
	ledger_begin(build->ledger, WATCH_SUSPENDED, moment_now());
	/* The service manager's restart must not meet the same probes. */
	build_hold_starts(build, build->budget.limits->hold_ns);
	build_disarm(build);
	build_hold_starts(build, 0);
	build->state = WATCH_SUSPENDED;
	build->problem = *why;
}

void build_back_off(struct watched_build *build, enum watch_state state, const struct error *why)
{
	const struct moment now = moment_now();

	if (state != build->state)
		ledger_begin(build->ledger, state, now);
	/* Probes that go soon after a start may miss the rest of that process's start-up. */
	vec_each(file, &build->files)
		presence_doubt_starts((*file)->presence, now.monotonic_ns - START_UP_NS);
	build_disarm(build);
	build_hold_starts(build, 0);
	map_clear(&build->ledger->dormant);
	budget_back_off(&build->budget, now.monotonic_ns);
	if (state != build->state)
		log_line("not watching %s for now: %s; trying again in %s", build->path, why->message,
			 format_duration(build->budget.pause_ns).text);
	build->state = state;
	build->problem = *why;
}

bool build_has_sound_file(const struct watched_build *build)
{
	vec_each(file, &build->files)
		if (!(*file)->spoiled)
			return true;
	return false;
}

void build_end_if_empty(struct watched_build *build, enum watch_state marker)
{
	if (build_has_sound_file(build) || build->state == WATCH_OFF || build->stopped)
		return;
	ledger_begin(build->ledger, marker, moment_now());
	build->state = WATCH_OFF;
}

/* Watched time that has not been counted for the file yet is dropped. */
void build_spoil_file(struct watched_build *build, struct watched_file *file)
{
	watched_file_disarm(file, build->ledger);
	protection_end(&file->protection);
	file->spoiled = true;
	build_end_if_empty(build, WATCH_ENDED);
}

bool build_drop_changed(struct watched_build *build)
{
	bool found = false;

	vec_each(file, &build->files) {
		if ((*file)->spoiled || (*file)->being_armed || !watched_file_changed(*file))
			continue;
		build_spoil_file(build, *file);
		log_line("%s is being changed in place; its probes are lifted", build->path);
		found = true;
	}
	return found;
}

bool build_drop_failed(struct watched_build *build)
{
	struct error why;

	vec_each(file, &build->files) {
		if ((*file)->set && probe_set_failure((*file)->set, NULL, &why) < 0) {
			build_back_off(build, WATCH_FAILED, &why);
			return true;
		}
		if ((*file)->round.set && probe_set_failure((*file)->round.set, NULL, &why) < 0) {
			build_back_off(build, WATCH_FAILED, &why);
			return true;
		}
	}
	return false;
}

bool build_drop_harmful(struct watched_build *build)
{
	struct error why;

	vec_each(file, &build->files) {
		const struct crash *crash = (*file)->set ? presence_find_crash((*file)->presence) : NULL;

		if (!crash)
			continue;
		error_format(&why, -ENOTRECOVERABLE,
			     "PID %d %s while it had the probes, as a program does that %s its own code", crash->pid,
			     crash->signal_number == SIGTRAP ? "died of SIGTRAP" : "aborted at start-up",
			     crash->signal_number == SIGTRAP ? "copies" : "checks");
		build_suspend(build, &why);
		return true;
	}
	return false;
}
