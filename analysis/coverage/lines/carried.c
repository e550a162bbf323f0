#include "analysis/coverage/lines/carried.h"

#include "analysis/coverage/lines/lines.h"

struct block_trail {
	int64_t since_ns;  /* the last run of a build that does not show it to be idle */
	int64_t missed_ns; /* the time of the other builds, and of the subject, that did not watch it */
	uint32_t build;	   /* the latest that has shown it to be idle, from 1 */
	bool ran;
};

struct function_trail {
	int64_t since_ns; /* the last run of a build in which its lines may have run outside the blocks that carry over
			   */
	bool ran_here, ran_loose;
	bool is_matched, is_busy; /* in the build in hand; busy unless it was never entered there */
	int64_t idle_ns;	  /* for how long it was not */
};

struct known_time {
	int64_t since_ns, calendar_ns;
};

struct carried {
	struct coverage *subject;
	struct block_trail *blocks;
	struct function_trail *functions; /* by leader */
	VEC(struct function_match) matches;
	struct watch_periods periods;
	VEC(struct known_time) times; /* about one for each build */
	uint32_t builds;
};

/* The build in hand. */
struct source_build {
	const struct coverage *coverage;
	int64_t last_ns;
	bool *is_carried; /* by leader: its blocks are some function's of the subject */
	bool *is_loose;	  /* by leader: its lines may have run in other blocks than those */
};

struct carried *carried_new(struct coverage *subject)
{
	struct carried *carried = xcalloc(1, sizeof(*carried));
	const struct line_coverage *lines = &subject->lines;

	*carried = (struct carried){ subject, xcalloc(lines->blocks.count, sizeof(*carried->blocks)),
				     xcalloc(subject->survey->functions.count, sizeof(*carried->functions)) };
	for (size_t i = 0; i < lines->blocks.count; i++)
		carried->blocks[i].missed_ns = MAX(lines->watched_ns - lines->blocks.items[i].watched_ns, 0);
	vec_each(verdict, &subject->verdicts)
		carried->functions[verdict->function->leader].ran_here = verdict->state == COVERAGE_EXECUTED;
	vec_each(period, &lines->periods)
		vec_push(&carried->periods, *period);
	return carried;
}

void carried_free(struct carried *carried)
{
	if (!carried)
		return;
	free(carried->blocks);
	free(carried->functions);
	vec_clear(&carried->matches);
	vec_clear(&carried->periods);
	vec_clear(&carried->times);
	free(carried);
}

void carried_match(struct carried *carried, struct function_match match)
{
	vec_push(&carried->matches, match);
}

struct block_range {
	size_t first, count;
};

static struct block_range blocks_of(const struct survey *survey, uint32_t part)
{
	const size_t first = part ? vec_upper_bound(&survey->blocks.blocks, function, part - 1) : 0;

	return (struct block_range){ first, vec_upper_bound(&survey->blocks.blocks, function, part) - first };
}

static bool is_unchanged(const struct coverage *subject, const struct coverage *other, struct function_match match)
{
	const struct survey *ours = subject->survey, *theirs = other->survey;
	uint32_t our = match.ours, their = match.theirs;

	for (; our < ours->blocks.shapes.count && their < theirs->blocks.shapes.count;
	     our = subject->next_part[our], their = other->next_part[their])
		if (ours->blocks.shapes.items[our] != theirs->blocks.shapes.items[their] ||
		    blocks_of(ours, our).count != blocks_of(theirs, their).count)
			return false;
	return our == SURVEY_NONE && their == SURVEY_NONE;
}

static void note_idle(struct carried *carried, const struct source_build *build, size_t position, int64_t watched_ns)
{
	struct block_trail *trail = &carried->blocks[position];

	if (trail->build != carried->builds)
		trail->missed_ns = time_add(trail->missed_ns, MAX(build->coverage->lines.watched_ns - watched_ns, 0));
	trail->build = carried->builds;
}

static void carry_blocks(struct carried *carried, struct source_build *build, struct function_match match)
{
	const struct coverage *subject = carried->subject, *other = build->coverage;

	build->is_carried[match.theirs] = true;
	for (uint32_t our = match.ours, their = match.theirs; our != SURVEY_NONE;
	     our = subject->next_part[our], their = other->next_part[their]) {
		const struct block_range ours = blocks_of(subject->survey, our),
					 theirs = blocks_of(other->survey, their);

		for (size_t i = 0; i < ours.count; i++) {
			const struct block_verdict *verdict = &other->lines.blocks.items[theirs.first + i];

			carried->blocks[ours.first + i].ran |= verdict->state == COVERAGE_EXECUTED;
			if (verdict->state == COVERAGE_NEVER_ENTERED)
				note_idle(carried, build, ours.first + i, verdict->watched_ns);
		}
	}
}

static void find_loose(struct source_build *build)
{
	const struct coverage *other = build->coverage;
	const struct block_table *table = &other->survey->blocks;

	vec_each(verdict, &other->verdicts)
		build->is_loose[verdict->function->leader] =
			verdict->runs_untraced || verdict->inlining_unknown ||
			(!table->lines.count && verdict->state != COVERAGE_NEVER_ENTERED);
	vec_each(block, &table->blocks) {
		const enum coverage_state state = other->lines.blocks.items[block - table->blocks.items].state;
		const uint32_t host = other->survey->functions.items[block->function].leader;

		if (state == COVERAGE_NEVER_ENTERED || (build->is_carried[host] && state != COVERAGE_UNSEEN))
			continue;
		build->is_loose[host] = true;
		for (uint32_t i = 0; i < block->line_count; i++) {
			const uint32_t leader = block_line_leader(table, &table->lines.items[block->first_line + i]);

			if (leader != SURVEY_NONE)
				build->is_loose[leader] = true;
		}
	}
}

static void add_function(struct carried *carried, const struct source_build *build, struct function_match match)
{
	const struct verdict *theirs = coverage_verdict_of(build->coverage, match.theirs);
	struct function_trail *trail = &carried->functions[match.ours];

	if (build->is_loose[match.theirs]) {
		trail->since_ns = MAX(trail->since_ns, build->last_ns);
		trail->ran_loose |= theirs->state == COVERAGE_EXECUTED;
	}
	trail->is_busy |= !match.certain || theirs->state != COVERAGE_NEVER_ENTERED;
	trail->idle_ns = trail->is_matched ? MIN(trail->idle_ns, theirs->watched_ns) : theirs->watched_ns;
	trail->is_matched = true;
}

void carried_add(struct carried *carried, const struct coverage *other, int64_t last_ns)
{
	const struct survey *survey = carried->subject->survey;
	CLEANUP(freep) bool *flags = xcalloc(2 * other->survey->functions.count + 1, sizeof(*flags));
	struct source_build build = { other, last_ns, flags, flags + other->survey->functions.count };

	carried->builds++;
	vec_each(match, &carried->matches)
		if (match->certain && is_unchanged(carried->subject, other, *match))
			carry_blocks(carried, &build, *match);
	find_loose(&build);
	vec_each(match, &carried->matches)
		add_function(carried, &build, *match);
	carried->matches.count = 0;
	for (size_t i = 0; i < survey->blocks.blocks.count; i++) {
		const struct function_trail *function =
			&carried->functions[survey->functions.items[survey->blocks.blocks.items[i].function].leader];

		if (function->is_matched && !function->is_busy)
			note_idle(carried, &build, i, function->idle_ns);
		if (carried->blocks[i].build != carried->builds)
			carried->blocks[i].since_ns = MAX(carried->blocks[i].since_ns, last_ns);
	}
	for (struct function_trail *trail = carried->functions; trail < carried->functions + survey->functions.count;
	     trail++) {
		if (!trail->is_matched)
			trail->since_ns = MAX(trail->since_ns, last_ns);
		trail->is_matched = trail->is_busy = false;
	}
	vec_each(period, &other->lines.periods)
		vec_push(&carried->periods, *period);
}

static int64_t time_since(struct carried *carried, int64_t since_ns)
{
	vec_each(time, &carried->times)
		if (time->since_ns == since_ns)
			return time->calendar_ns;

	CLEANUP(watch_periods_clear) struct watch_periods parts = { 0 };

	vec_each(period, &carried->periods)
		if (period->end_ns > since_ns)
			vec_push(&parts, watch_period_clip(*period, (struct time_span){ since_ns }));
	vec_push(&carried->times, { since_ns, watch_time_in(&parts).calendar_ns });
	return vec_last(&carried->times)->calendar_ns;
}

int64_t carried_time_of(struct carried *carried, uint32_t leader, int64_t since_ns)
{
	return time_since(carried, MAX(since_ns, carried->functions[leader].since_ns));
}

static void finish_block(struct carried *carried, size_t position)
{
	const struct coverage *subject = carried->subject;
	const struct verdict *function =
		coverage_verdict_of(subject, subject->survey->blocks.blocks.items[position].function);
	const struct block_trail *trail = &carried->blocks[position];
	struct block_verdict *verdict = &subject->lines.blocks.items[position];

	if (trail->ran)
		*verdict = (struct block_verdict){ COVERAGE_EXECUTED };
	if (verdict->state != COVERAGE_NEVER_ENTERED)
		return;

	int64_t watched_ns =
		MIN(time_since(carried, trail->since_ns) - trail->missed_ns, subject->grounds.time.calendar_ns);

	if (!trail->since_ns)
		watched_ns = MAX(watched_ns, verdict->watched_ns);
	if (function->state == COVERAGE_NEVER_ENTERED)
		watched_ns = MAX(watched_ns, function->watched_ns);
	*verdict = watched_ns > 0 ? (struct block_verdict){ COVERAGE_NEVER_ENTERED, watched_ns, watched_ns }
				  : (struct block_verdict){ COVERAGE_UNSEEN };
}

/* The most time that the lines of a source function can have been watched. */
static int64_t limit_of(struct carried *carried, uint32_t source_function)
{
	const struct coverage *subject = carried->subject;
	const uint32_t leader = subject->survey->blocks.source_functions.items[source_function].leader;

	if (leader == SURVEY_NONE || coverage_verdict_of(subject, leader)->state == COVERAGE_NEVER_ENTERED)
		return INT64_MAX;

	const struct function_trail *trail = &carried->functions[leader];

	/* It ran, and nothing shows which way it took. */
	if (trail->ran_loose && !trail->ran_here)
		return 0;
	return trail->since_ns ? time_since(carried, trail->since_ns) : INT64_MAX;
}

/* An inlined function's lines may have run elsewhere while the block that holds them here did not. */
static void limit_lines(struct carried *carried)
{
	struct line_coverage *lines = &carried->subject->lines;
	size_t kept = 0;

	vec_each(held, &carried->subject->survey->blocks.lines) {
		const int64_t limit_ns = limit_of(carried, held->source_function);
		struct line_verdict *line =
			limit_ns < INT64_MAX ? line_coverage_seek(lines, held->file, held->line) : NULL;

		if (!line || line->file != held->file || line->line != held->line ||
		    line->state != COVERAGE_NEVER_ENTERED)
			continue;
		line->watched_ns = MIN(line->watched_ns, limit_ns);
		line->state = limit_ns ? COVERAGE_NEVER_ENTERED : COVERAGE_UNSEEN;
	}
	vec_each(region, &lines->regions) {
		region->watched_ns = MIN(region->watched_ns, limit_of(carried, region->source_function));
		if (region->watched_ns)
			lines->regions.items[kept++] = *region;
	}
	lines->regions.count = kept;
}

void carried_finish(struct carried *carried)
{
	for (size_t i = 0; i < carried->subject->lines.blocks.count; i++)
		finish_block(carried, i);
	line_coverage_judge_source(carried->subject->survey, &carried->subject->lines);
	limit_lines(carried);
}
