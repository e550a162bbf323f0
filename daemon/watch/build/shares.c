/* Decides when a build is armed in shares, and with which. */
#include <sys/random.h>

#include "collector/probes/probe_access.h"
#include "common/base/compare.h"
#include "daemon/watch/build/internal.h"
#include "daemon/watch/build/watched_build.h"

/* What the gate, the starter and a finisher add to each start. */
#define FIXED_START_NS (700 * 1000)
/* A start may also cost one part in this many of a run. */
#define RUN_PARTS 20
#define BATCH_RUNS 16
#define MIN_PROBES 16
/* In start-ups: how long a share stays on average, and the age from which a process is a server. */
#define TURN_START_UPS 10
/* A younger process does not keep a share in place. */
#define YOUNG_NS (100 * NS_PER_MS)
#define CAPPED_NS (7 * NS_PER_DAY)

DEFINE_VEC(shares_list, struct share)
DEFINE_COMPARE(compare_shares, struct share, from_vaddr)

static uint64_t random_below(uint64_t limit)
{
	uint64_t bits = 0;

	TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0));
	return bits % limit;
}

static int64_t turn_ns(const struct watched_build *build)
{
	return TURN_START_UPS * build->budget.limits->start_up_ns;
}

/* Of its oldest process, or 0. */
static int64_t age_ns(const struct watched_build *build)
{
	int64_t age = 0;

	vec_each(file, &build->files)
		age = MAX(age, presence_age_ns((*file)->presence));
	return age;
}

int64_t shares_probe_ns(void)
{
	return probes_prices().placement_ns * 6 / 5;
}

uint64_t shares_probes_for(const struct watch_config *limits, int64_t run_ns)
{
	return (uint64_t)MAX((MAX(limits->start_cost_ns, run_ns / RUN_PARTS) - FIXED_START_NS) / shares_probe_ns(),
			     MIN_PROBES);
}

void shares_note(struct watched_build *build, struct ledger_progress *progress)
{
	struct shares *shares = &build->shares;
	const int64_t now_ns = clock_monotonic_ns();

	/* A turn that fell due in a wait would follow a job's first command every time, and so hide its second. */
	if (!shares->has_run)
		shares->due_ns = now_ns + turn_ns(build) / 2 + (int64_t)random_below((uint64_t)turn_ns(build));
	shares->has_run |= progress->starts > 0;
	shares->batch.starts += progress->starts;
	shares->batch.loaded_ns += progress->loaded_ns;
	if (shares->batch.starts >= BATCH_RUNS) {
		shares->run_ns =
			MIN(shares->run_ns ?: INT64_MAX, shares->batch.loaded_ns / (int64_t)shares->batch.starts + 1);
		shares->batch = (struct ledger_progress){ 0 };
	}
	if (age_ns(build) > turn_ns(build))
		shares->server_ns = now_ns;
	if (!progress->unseen_starts || now_ns > shares->excused_ns)
		shares->excused_ns = 0;
	if (shares->excused_ns)
		progress->unseen_starts = 0;
}

bool shares_has_server(const struct watched_build *build)
{
	return build->shares.server_ns && clock_monotonic_ns() - build->shares.server_ns < NS_PER_DAY;
}

/* The verdict on a line rests on the blocks of many functions at once, so those are never divided. */
static bool has_lines(const struct watched_build *build)
{
	vec_each(file, &build->files)
		if ((*file)->plan.lines)
			return true;
	return false;
}

static bool is_short_lived(const struct watched_build *build)
{
	return build->shares.run_ns && !shares_has_server(build) && !has_lines(build);
}

static uint64_t allowed_probes(const struct watched_build *build)
{
	const struct shares *shares = &build->shares;
	const uint64_t most = probes_prices().most_probes;
	const bool is_capped = shares->rate_cap && clock_monotonic_ns() - shares->capped_ns < CAPPED_NS;

	if (!is_short_lived(build))
		return UINT64_MAX;
	return MIN(shares_probes_for(build->budget.limits, shares->run_ns),
		   is_capped ? MIN(shares->rate_cap, most) : most);
}

static uint64_t armed_probes(const struct watched_build *build)
{
	uint64_t most = 0;

	vec_each(file, &build->files) {
		const struct probe_set *round = (*file)->round.set;

		if ((*file)->set)
			most = MAX(most,
				   probe_set_counts((*file)->set).armed + (round ? probe_set_counts(round).armed : 0));
	}
	return most;
}

static bool starts_too_often(const struct watched_build *build)
{
	return is_short_lived(build) && budget_is_pressed(&build->budget) && armed_probes(build) > MIN_PROBES;
}

int64_t shares_wait_ns(const struct watched_build *build)
{
	const struct shares *shares = &build->shares;

	if (build->stopped || build->state != WATCH_ARMED)
		return INT64_MAX;

	const uint64_t allowed = allowed_probes(build);
	if (starts_too_often(build) ||
	    (shares->count ? allowed / 2 > shares->allowed || allowed < shares->allowed / 4 * 3
			   : armed_probes(build) > allowed))
		return 0;
	return shares->count > 1 && shares->has_run ? shares->due_ns - clock_monotonic_ns() : INT64_MAX;
}

static void draw(struct watched_build *build)
{
	CLEANUP(shares_list_clear) struct shares_list wanted = { 0 };
	struct shares *shares = &build->shares;

	vec_each(probe, &build->files.items[0]->plan.probes)
		if (!ledger_has_run(build->ledger, probe->place.entry_vaddr))
			vec_push(&wanted, { probe->leader_vaddr });
	vec_sort(&wanted, compare_shares);
	shares->allowed = allowed_probes(build);
	shares->count = shares->allowed == UINT64_MAX ? 0 : (MAX(wanted.count, 1) - 1) / shares->allowed + 1;
	shares->armed = (struct share){ 0 };
	shares->has_run = false;
	/* Probes on what has run would be hit, and cost a trap, in every run. */
	if (shares->count)
		map_clear(&build->ledger->dormant);
	if (shares->count < 2)
		return;

	const uint64_t number = random_below(shares->count), end = (number + 1) * wanted.count / shares->count;
	shares->armed.from_vaddr = number ? wanted.items[number * wanted.count / shares->count].from_vaddr : 0;
	shares->armed.to_vaddr = end < wanted.count ? wanted.items[end].from_vaddr : UINT64_MAX;
}

void shares_turn(struct watched_build *build, pthread_mutex_t *lock)
{
	struct shares *shares = &build->shares;
	const int64_t now_ns = clock_monotonic_ns();
	const bool is_pressed = starts_too_often(build);
	/* A program that always has some short run going must get its turns too. */
	const bool is_urgent =
		is_pressed || (shares->count > 1 && is_short_lived(build) && now_ns > shares->due_ns + turn_ns(build));
	const int64_t young_ns = is_urgent ? build->budget.limits->start_up_ns : YOUNG_NS;

	if (age_ns(build) > young_ns)
		return;
	vec_each(file, &build->files)
		presence_scan((*file)->presence);
	build_account(build, true);
	if (build->state != WATCH_ARMED || age_ns(build) > young_ns)
		return;
	if (is_pressed) {
		shares->rate_cap = MAX(MIN(armed_probes(build), allowed_probes(build)) / 2, MIN_PROBES);
		shares->capped_ns = now_ns;
	}
	/* No start waits for this. Those that come meanwhile count for no function. */
	ledger_begin(build->ledger, WATCH_OFF, moment_now());
	build_disarm(build);
	build->state = WATCH_OFF;
	if (is_pressed || !shares->count)
		build->budget.placements = 0;
	draw(build);
	shares->excused_ns = shares->count ? clock_monotonic_ns() + START_UP_NS : 0;
	build_arm(build, lock);
}
