#include "analysis/coverage/lines/blocks.h"

#include "analysis/coverage/time/cohorts.h"
#include "common/base/text/quantity.h"

struct block_notes {
	struct proof proof;
	bool is_unprobed; /* a process ran without its probe in the time that counts */
	bool is_settled;
};

struct judging {
	struct coverage *coverage;
	const struct block_table *table;
	struct block_verdict *verdicts;
	struct block_notes *notes;
	struct mark *runs;

	struct map rosters;	/* those in which blocks were armed */
	struct watch_gaps gaps; /* only the spans */
	struct watch_time time; /* in which blocks were watched */
	int64_t from_ns, to_ns; /* its ends */
	bool has_outside_hosts; /* some host ran the build, and never watched its blocks */
	bool has_later_runs;	/* some host went on running it after it last watched them */
};

static const struct surveyed_function *function_of(const struct judging *judging, const struct surveyed_block *block)
{
	return &judging->coverage->survey->functions.items[block->function];
}

static void find_rosters(struct judging *judging, const struct evidence_list *evidence)
{
	CLEANUP(cohorts_clear) struct cohorts cohorts = cohorts_of(evidence, judging->gaps.counted);

	vec_each(cohort, &cohorts) {
		vec_each(site, cohort->roster->sites) {
			if (site->kind == SITE_BLOCK &&
			    bitmap_get(&cohort->roster->armed, site - cohort->roster->sites->items)) {
				map_put(&judging->rosters, (uintptr_t)cohort->roster, judging);
				break;
			}
		}
	}
}

/* A host that ran the program without block probes, between two times with them, restarts the count for blocks. */
static void find_start(struct judging *judging, const struct evidence_list *evidence)
{
	const struct time_span span = judging->gaps.counted;
	bool had_blocks = false, had_entries = false;
	int64_t blind_until_ns = 0;

	judging->has_outside_hosts = judging->coverage->observed.sums.unwatched_hosts;
	vec_each(record, evidence) {
		CLEANUP(watch_periods_clear) struct watch_periods periods = watch_periods_within(record, span);

		vec_each(period, &periods) {
			if (!period->loaded_ns || record->source != EVIDENCE_PROBES)
				continue;
			if (map_get(&judging->rosters, (uintptr_t)period->roster)) {
				had_blocks = true;
				judging->gaps.counted.since_ns = MAX(judging->gaps.counted.since_ns, blind_until_ns);
			} else if (had_blocks) {
				blind_until_ns = MAX(blind_until_ns, period->end_ns);
			}
			had_entries = true;
		}
		if (record == vec_last(evidence) || !streq(record[1].host_id, record->host_id)) {
			judging->has_outside_hosts |= had_entries && !had_blocks;
			judging->has_later_runs |= blind_until_ns > judging->gaps.counted.since_ns;
			had_blocks = had_entries = false;
			blind_until_ns = 0;
		}
	}
}

static void add_cohort(struct judging *judging, const struct cohort *cohort)
{
	const struct roster *roster = cohort->roster;
	const struct surveyed_block *block = judging->table->blocks.items, *last = vec_last(&judging->table->blocks);

	for (size_t i = 0; i < roster->sites->count; i++) {
		const struct site *site = &roster->sites->items[i];

		while (block < last && block->vaddr < site->vaddr)
			block++;
		if (block->vaddr != site->vaddr)
			continue;

		const struct surveyed_function *function = function_of(judging, block);
		struct block_notes *notes = &judging->notes[block - judging->table->blocks.items];

		if (bitmap_get(&roster->refused, i))
			notes->is_unprobed = true;
		else if (bitmap_get(&roster->armed, i) &&
			 (block->flags & BLOCK_PROBEABLE || (block->vaddr == function->vaddr && !function->obstacle)))
			proof_add(&notes->proof, cohort);
	}
}

static void add_time(struct judging *judging, const struct evidence_list *evidence)
{
	CLEANUP(cohorts_clear) struct cohorts cohorts = cohorts_of(evidence, judging->gaps.counted);
	struct line_coverage *lines = &judging->coverage->lines;

	judging->from_ns = INT64_MAX;
	vec_each(cohort, &cohorts) {
		if (!cohort->time.summed_ns || !map_get(&judging->rosters, (uintptr_t)cohort->roster))
			continue;
		add_cohort(judging, cohort);
		vec_each(period, &cohort->loaded) {
			judging->from_ns = MIN(judging->from_ns, period->start_ns);
			judging->to_ns = MAX(judging->to_ns, period->end_ns);
			vec_push(&lines->periods, *period);
			vec_last(&lines->periods)->roster = NULL;
		}
	}
	judging->time = watch_time_in(&lines->periods);
	judging->time.calendar_ns = MIN(judging->time.calendar_ns, judging->coverage->grounds.time.calendar_ns);
	lines->watched_ns = judging->time.calendar_ns;
}

static void state_scope(const struct judging *judging)
{
	struct strings *caveats = &judging->coverage->observed.caveats;

	if (judging->time.summed_ns && judging->has_outside_hosts)
		vec_push(caveats, xstrdup("Verdicts on lines and inlined functions are about the hosts that watch with "
					  "--lines. It also ran on others, where it may have taken other paths."));
	if (judging->time.summed_ns && judging->has_later_runs)
		vec_push(caveats,
			 xasprintf("Verdicts on lines and inlined functions are about the time up to %s. It has "
				   "since run without --lines, and may have taken other paths.",
				   format_time(judging->to_ns).text));
}

/* The times of marks are rounded down to the millisecond. */
static bool is_within_watch(const struct judging *judging, int64_t time_ns)
{
	return time_ns > judging->from_ns - NS_PER_MS && time_ns <= judging->to_ns;
}

/* Sets `seen`, by leader, for the functions that ran while their blocks were watched. */
static void add_mark(struct judging *judging, const struct mark *mark, bool *seen)
{
	const uint32_t position = block_table_find(judging->table, mark->vaddr);

	if (position == BLOCK_NONE)
		return;

	const struct surveyed_function *function = function_of(judging, &judging->table->blocks.items[position]);

	judging->notes[position].is_unprobed |= loss_counts(mark, &judging->gaps);
	/* Instrumentation counts a source function, wherever it ran. */
	if (!(mark->kinds & MARK_RAN & ~MARK_INSTRUMENTATION))
		return;
	mark_merge(&judging->runs[position], mark);
	seen[function->leader] |= (mark->kinds & MARK_PROBE && mark->vaddr != function->vaddr) ||
				  (!judging->has_outside_hosts && (is_within_watch(judging, mark->first_ns) ||
								   is_within_watch(judging, mark->last_ns)));
}

static void mark_dominators(struct judging *judging)
{
	const struct surveyed_block *blocks = judging->table->blocks.items;

	for (size_t i = 0; i < judging->table->blocks.count; i++) {
		const struct mark *run = &judging->runs[i];

		for (uint32_t at = blocks[i].dominator; run->kinds && at != BLOCK_NONE && !judging->runs[at].kinds;
		     at = blocks[at].dominator)
			judging->runs[at] = (struct mark){ 0, run->kinds, run->first_ns, run->last_ns };
	}
}

static struct block_verdict judge_alone(const struct judging *judging, size_t position, const bool *seen)
{
	const struct surveyed_block *block = &judging->table->blocks.items[position];
	const struct verdict *function = coverage_verdict_of(judging->coverage, block->function);
	const struct block_notes *notes = &judging->notes[position];

	if (judging->runs[position].kinds)
		return (struct block_verdict){ COVERAGE_EXECUTED };
	if (function->state == COVERAGE_NEVER_ENTERED)
		return (struct block_verdict){ COVERAGE_NEVER_ENTERED, function->watched_ns,
					       function->host_watched_ns };
	/* If it ran only where no block probe could see it, it took some way, and we do not know which. */
	if (!judging->time.summed_ns || (function->state == COVERAGE_EXECUTED && !seen[function->function->leader]))
		return (struct block_verdict){ COVERAGE_UNSEEN };
	if (notes->proof.summed_ns && !notes->is_unprobed)
		return (struct block_verdict){ COVERAGE_NEVER_ENTERED, proof_calendar_ns(notes->proof, judging->time),
					       notes->proof.summed_ns };
	return (struct block_verdict){ notes->is_unprobed || !(block->flags & BLOCK_PROBEABLE) ? COVERAGE_UNWATCHABLE
											       : COVERAGE_UNSEEN };
}

/* Control cannot leave a pruned block but into one that it dominates. */
static void judge_pruned(struct judging *judging)
{
	const struct surveyed_block *blocks = judging->table->blocks.items;
	const size_t count = judging->table->blocks.count;
	CLEANUP(freep) bool *met = xcalloc(count, sizeof(*met));

	for (size_t i = 0; i < count; i++) {
		const uint32_t above = blocks[i].dominator;

		if (above == BLOCK_NONE || !(blocks[above].flags & BLOCK_PRUNED))
			continue;

		struct block_verdict *pruned = &judging->verdicts[above];
		const struct block_verdict *own = &judging->verdicts[i];

		if (pruned->state != COVERAGE_EXECUTED && (!met[above] || own->watched_ns < pruned->watched_ns))
			*pruned = *own;
		met[above] = true;
	}
}

/* A block did not run for as long as its dominator did not, whatever became of its own probe. */
static void inherit_from_dominators(struct judging *judging)
{
	const struct surveyed_block *blocks = judging->table->blocks.items;
	VEC(uint32_t) path = { 0 };

	for (uint32_t i = 0; i < judging->table->blocks.count; i++) {
		for (uint32_t at = i; blocks[at].dominator != BLOCK_NONE && !judging->notes[at].is_settled;
		     at = blocks[at].dominator) {
			judging->notes[at].is_settled = true;
			vec_push(&path, at);
		}
		while (path.count) {
			const uint32_t at = path.items[--path.count];
			const struct block_verdict *above = &judging->verdicts[blocks[at].dominator];
			struct block_verdict *own = &judging->verdicts[at];

			if (above->state == COVERAGE_NEVER_ENTERED && own->state != COVERAGE_EXECUTED &&
			    above->watched_ns > own->watched_ns)
				*own = *above;
		}
	}
	vec_clear(&path);
}

struct mark *blocks_judge(struct coverage *coverage, const struct evidence_list *evidence,
			  const struct watch_gaps *gaps)
{
	const struct block_table *table = &coverage->survey->blocks;
	const size_t count = table->blocks.count;
	CLEANUP(freep) bool *seen = xcalloc(coverage->survey->functions.count + 1, sizeof(*seen));
	CLEANUP(freep) struct block_notes *notes = xcalloc(count, sizeof(*notes));

	vec_reserve(&coverage->lines.blocks, count);

	struct judging judging = { coverage,
				   table,
				   coverage->lines.blocks.items,
				   notes,
				   xcalloc(count, sizeof(struct mark)),
				   .gaps = { gaps->asked, gaps->counted } };

	judging.gaps.counted.divided_until_ns = 0; /* blocks are never in shares */
	find_rosters(&judging, evidence);
	find_start(&judging, evidence);
	add_time(&judging, evidence);
	state_scope(&judging);
	vec_each(mark, &evidence->ran)
		add_mark(&judging, mark, seen);
	mark_dominators(&judging);
	for (size_t i = 0; i < count; i++)
		judging.verdicts[i] = judge_alone(&judging, i, seen);
	coverage->lines.blocks.count = count;
	judge_pruned(&judging);
	inherit_from_dominators(&judging);
	map_clear(&judging.rosters);
	return judging.runs;
}
