/*
 * Watches a file with more functions than can have probes at once in slices, each for long enough to give verdicts.
 * The slice follows from the build's watched time on this host, so the next profd arms the same one.
 */
#include "common/base/compare.h"
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

DEFINE_VEC(share_list, struct share)
DEFINE_COMPARE(compare_starts, struct share, from_vaddr)

struct share slices_choose(const struct watched_build *build, const struct probe_plan *plan)
{
	CLEANUP(share_list_clear) struct share_list all = { 0 };
	const uint64_t number = build->slices.turn % plan->slices;

	vec_each(probe, &plan->probes)
		vec_push(&all, { probe->leader_vaddr });
	vec_sort(&all, compare_starts);

	const size_t first = number * all.count / plan->slices, end = (number + 1) * all.count / plan->slices;
	return (struct share){ number && first < all.count ? all.items[first].from_vaddr : 0,
			       end < all.count ? all.items[end].from_vaddr : UINT64_MAX };
}

uint64_t slices_count(const struct watched_build *build)
{
	uint64_t count = 1;

	vec_each(file, &build->files)
		count = MAX(count, (*file)->plan.slices);
	return build->shares.count ? 1 : count;
}

static bool has_other_start(const struct watched_build *build)
{
	vec_each(file, &build->files)
		if (presence_count_without_blocks((*file)->presence))
			return true;
	return false;
}

void slices_note(struct watched_build *build, struct ledger_progress *progress)
{
	struct slices *slices = &build->slices;

	if (slices_count(build) > 1 && (slices->waits || has_other_start(build))) {
		progress->loaded_ns = 0;
		/* The last process that began with another slice may have left a child. */
		if (!has_other_start(build))
			vec_each(file, &build->files)
				presence_scan((*file)->presence);
		slices->waits = has_other_start(build);
	}
	if (ledger_state(build->ledger) == WATCH_ARMED)
		slices->watched_ns += progress->loaded_ns;
}

static uint64_t due_turn(const struct watched_build *build)
{
	return (uint64_t)(build->slices.watched_ns / build->budget.limits->slice_time_ns);
}

void slices_resume(struct watched_build *build, int64_t watched_ns)
{
	build->slices.watched_ns = watched_ns;
	build->slices.turn = due_turn(build);
}

bool slices_is_due(const struct watched_build *build)
{
	return !build->stopped && build->state == WATCH_ARMED && slices_count(build) > 1 &&
	       due_turn(build) != build->slices.turn;
}

/* Setting the probes takes longer than a start may be held, so this does not wait for the service's restart. */
void slices_turn(struct watched_build *build)
{
	vec_each(file, &build->files)
		presence_scan((*file)->presence);
	build_account(build, true);
	if (!slices_is_due(build))
		return;
	ledger_begin(build->ledger, WATCH_OFF, moment_now());
	build_disarm(build);
	build->state = WATCH_OFF;
	build->slices.turn = due_turn(build);
	build->shares.excused_ns = clock_monotonic_ns() + START_UP_NS;
}
