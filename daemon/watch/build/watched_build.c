#include "daemon/watch/build/watched_build.h"

#include "daemon/watch/build/internal.h"

struct watched_build *build_new(struct journal *journal, const struct watch_config *limits, const char *key,
				const char *path)
{
	struct watched_build *build = xcalloc(1, sizeof(*build));

	*build = (struct watched_build){ xstrdup(key), xstrdup(path), .account = journal_open_account(journal, NULL),
					 .budget.limits = limits, .state = WATCH_OFF };
	build->ledger = &build->account->ledger;
	return build;
}

void build_free(struct watched_build *build)
{
	vec_each(file, &build->files)
		watched_file_free(*file);
	vec_clear(&build->files);
	build->account->closed = true;
	free(build->key);
	free(build->path);
	free(build);
}

static bool yield_to_reader(struct watched_build *build)
{
	struct watched_file *read = NULL;

	vec_each(file, &build->files) {
		watched_file_note_debuggers(*file);
		if (!((*file)->being_armed && (*file)->set) && file_guard_wants_lifting(&(*file)->protection.guard))
			read = *file;
	}
	if (!read)
		return false;
	/* So that all who were seen to start are known when the probes are back. */
	vec_each(file, &build->files)
		presence_scan((*file)->presence);
	build_account(build, true);
	if (read->set)
		build_wait_for_reader(build, file_guard_find_reader(&read->protection.guard));
	return true;
}

bool build_listen(struct watched_build *build)
{
	if (build->stopped)
		return false;

	const bool found = build_drop_changed(build);
	vec_each(file, &build->files)
		presence_update((*file)->presence, false);
	build_take_missed_starts(build);
	if (build->state == WATCH_ARMED && (ledger_state(build->ledger) != build_armed_state(build) ||
					    build->blocks_count != build_sees_blocks(build)))
		build_enter_totals(build);
	return build_drop_harmful(build) || yield_to_reader(build) || found || build->state == WATCH_SUSPENDED;
}

bool build_check_budgets(struct watched_build *build)
{
	struct probe_costs costs = budget_no_costs(&build->budget, build->files.count);
	struct error why;

	if (build->state != WATCH_ARMED || build->stopped || build_drop_failed(build))
		return false;
	vec_each(file, &build->files)
		watched_file_charge(*file, &costs);

	const enum watch_state state = budget_check(&build->budget, &costs, clock_monotonic_ns(), &why);
	/* Many starts must show in time for a smaller share. */
	if (state == WATCH_ARMED && costs.starts)
		build_enter_totals(build);
	if (state == WATCH_ARMED)
		return rounds_check_budgets(build, costs);
	build_account(build, false);
	if (build->state == WATCH_ARMED)
		build_back_off(build, state, &why);
	return true;
}

static void count_watched(struct watched_file *file, int step)
{
	struct map *inodes = &file->context->holders.watched_inodes;
	const uint64_t key = inode_key(file->id.inode);
	const intptr_t count = (intptr_t)map_remove(inodes, key) + step;

	if (count)
		map_put(inodes, key, (void *)count); /* NOLINT(performance-no-int-to-ptr) */
}

void build_add_file(struct watched_build *build, struct watched_file *file)
{
	file->build = build;
	if (!build->files.count)
		slices_resume(build, MAX(build->slices.watched_ns, file->plan.file.watched_ns));
	vec_push(&build->files, file);
	vec_push(&build->account->introductions, TAKE(file->plan.introduction));
	build->ledger->latest_ns = MAX(build->ledger->latest_ns, file->plan.file.latest_ns);
	count_watched(file, 1);
}

void build_remove_file(struct watched_build *build, struct watched_file *file, enum watch_state marker)
{
	build_account(build, true);
	watched_file_disarm(file, build->ledger);
	vec_each(slot, &build->files)
		if (*slot == file)
			*slot = build->files.items[--build->files.count];
	count_watched(file, -1);
	watched_file_free(file);
	build_end_if_empty(build, marker);
}

void build_change_plan(struct watched_build *build, struct watched_file *file, struct probe_plan *plan)
{
	const struct probe_plan old = file->plan;

	/* So that all who were seen to start are known when the probes are back. */
	vec_each(each, &build->files)
		presence_scan((*each)->presence);
	build_account(build, true);
	if (build->state == WATCH_ARMED && !build->stopped) {
		ledger_begin(build->ledger, WATCH_OFF, moment_now());
		build_hold_starts(build, build->budget.limits->hold_ns);
		build_disarm(build);
		build->state = WATCH_OFF;
	}
	/* The old plan's costs say nothing of the new one's. */
	build->budget = (struct budget){ build->budget.limits };
	build->shares = (struct shares){ 0 };
	file->plan.lines = plan->lines;
	file->plan.slices = plan->slices;
	file->plan.lacks_blocks = plan->lacks_blocks;
	file->plan.probes = plan->probes;
	file->plan.entries = plan->entries;
	file->plan.file.unwatchable = plan->file.unwatchable;
	plan->probes = old.probes;
	plan->entries = old.entries;
	vec_push(&build->account->introductions, TAKE(plan->introduction));
	presence_expect_blocks(file->presence, plan->lines);
}

void build_restart(struct watched_build *build)
{
	if (build->stopped || build->state == WATCH_SUSPENDED)
		return;
	build_disarm(build);
	vec_each(file, &build->files) {
		presence_scan((*file)->presence);
		presence_doubt_starts((*file)->presence, 0);
		vec_each(probe, &(*file)->plan.probes)
			probe->ran = 0;
	}
	build->rounds = (struct rounds){ 0 };
	build->shares = (struct shares){ 0 };
	slices_resume(build, 0);
	ledger_restart(build->ledger, moment_now());
	build->budget = (struct budget){ build->budget.limits };
	build->state = WATCH_OFF;
}

void build_begin_stop(struct watched_build *build, bool for_good)
{
	if (build->stopped)
		return;
	/* So that the next profd knows every process that was seen to start. */
	vec_each(file, &build->files)
		presence_scan((*file)->presence);
	build_account(build, true);
	if (for_good && build->state != WATCH_OFF)
		ledger_begin(build->ledger, WATCH_ENDED, moment_now());
	build->stopped = true;
	build_hold_starts(build, 0);
	build_begin_disarm(build);
}
