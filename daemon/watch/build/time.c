/* Enters into the ledger what the processes of a build have shown. */
#include "collector/probes/proof/audit.h"
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* What the periods of an armed build are now: blind while a process runs that the probes cannot vouch for. */
enum watch_state build_armed_state(const struct watched_build *build)
{
	enum watch_state state = WATCH_ARMED;

	vec_each(file, &build->files) {
		if ((*file)->set && !build->shares.excused_ns && presence_count((*file)->presence, HOLDER_START_UNSEEN))
			return WATCH_UNSEEN_START;
		if ((*file)->set && presence_count((*file)->presence, HOLDER_COPY))
			state = WATCH_UNWATCHED_COPY;
	}
	return state;
}

/* Of all its files together. Sets *had_copy if an unwatched copy has run. */
static struct ledger_progress take_progress(struct watched_build *build, bool *had_copy)
{
	struct ledger_progress sum = { 0 };

	vec_each(file, &build->files) {
		struct presence_totals totals = presence_take((*file)->presence);
		CLEANUP(strings_clear) struct strings copies = totals.copies;

		if (!(*file)->set)
			continue;
		/* Files may be loaded at the same time, so only the longest is certain. */
		sum.loaded_ns = MAX(sum.loaded_ns, totals.loaded_ns);
		sum.starts += totals.starts;
		sum.unseen_starts += totals.most_unseen_starts;
		*had_copy |= copies.count > 0;
		vec_each(path, &copies)
			ledger_add_copy(build->ledger, *path);
	}
	if (build->state == WATCH_ARMED)
		shares_note(build, &sum);
	if (ledger_state(build->ledger) == WATCH_ARMED && !sum.unseen_starts && !*had_copy)
		build->proven_ns += sum.loaded_ns;
	sum.loaded_ns = MAX(sum.loaded_ns, build->vouched.loaded_ns);
	sum.starts += build->vouched.starts;
	slices_note(build, &sum);
	rounds_collect(build);
	return sum;
}

/* The order matters: read the time, then check that the probes were still sound after it, then read the hits. */
void build_enter_totals(struct watched_build *build)
{
	const struct moment now = moment_now();
	struct ledger *ledger = build->ledger;

	build_drop_changed(build);
	if (build_drop_harmful(build) || build_drop_failed(build))
		return;

	bool had_copy = false;
	const struct ledger_progress progress = take_progress(build, &had_copy);
	const enum watch_state before = ledger_state(ledger);
	ledger_extend(ledger, now, progress);
	if (build->state != WATCH_ARMED)
		return;
	/* A process may have come and gone since the last time. */
	if (before == WATCH_ARMED && (progress.unseen_starts || had_copy))
		ledger_begin(ledger, progress.unseen_starts ? WATCH_UNSEEN_START : WATCH_UNWATCHED_COPY, now);

	/* The last process that began without the probes of blocks may have left a child. */
	if (!build->blocks_count && build_sees_blocks(build))
		vec_each(file, &build->files)
			presence_scan((*file)->presence);

	const bool has_new_roster = build->blocks_count != build_sees_blocks(build);
	if (has_new_roster)
		build_set_roster(build);
	if (has_new_roster || ledger_state(ledger) != build_armed_state(build))
		ledger_begin(ledger, build_armed_state(build), now);
}

void build_void(struct watched_build *build, enum watch_state cause)
{
	if (build->stopped)
		return;
	build_enter_totals(build);

	const enum watch_state state = ledger_state(build->ledger);
	const struct moment now = moment_now();
	ledger_begin(build->ledger, cause, now);
	ledger_begin(build->ledger, state, now);
}

void build_take_missed_starts(struct watched_build *build)
{
	vec_each(file, &build->files)
		if (mappings_take_missed(&(*file)->context->mappings, *file))
			build_void(build, WATCH_UNSEEN_START);
}

void build_account(struct watched_build *build, bool exact)
{
	if (build->stopped)
		return;
	vec_each(file, &build->files)
		presence_update((*file)->presence, exact);
	build_take_missed_starts(build);
	build_enter_totals(build);
}

void build_note_twin(struct watched_build *build, const struct twin *twin)
{
	struct watched_file *armed = NULL;

	vec_each(file, &build->files) {
		if (inode_key((*file)->id.inode) == inode_key(twin->inode) &&
		    (!(*file)->set || twin->fd < 0 || audit_file_has_probes(twin->fd, (*file)->set)))
			return;
		if ((*file)->set && (*file == twin->owner || (*file)->plan.file.code.hash == twin->code_hash))
			armed = *file;
	}
	if (!armed || build->stopped)
		return;
	presence_note_copy(armed->presence, twin->pid, twin->path);
	if (ledger_state(build->ledger) == WATCH_ARMED)
		build_enter_totals(build);
}
