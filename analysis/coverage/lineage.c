#include "analysis/coverage/lineage.h"

#include "analysis/coverage/function_match.h"
#include "analysis/coverage/lines/carried.h"

/* A set of builds: another set, and one build more. Most functions share a few. The set at position 0 is empty. */
struct build_set {
	uint32_t rest, build;
	uint32_t next;	     /* this set and the build in hand, if `next_build` is that build */
	uint32_t next_build; /* from 1 */
	int64_t calendar_ns; /* -1 until it is needed */
};

/* What is known of one function of the subject, from the builds that have been added. */
struct trail {
	struct verdict run;	   /* kinds, times and samples */
	enum coverage_state doubt; /* inlined or unwatchable, if `reason` is set */
	const char *reason;
	bool maybe;
	int64_t doubt_until_ns;	      /* the last run of a build that gave a reason */
	const char *inlining_unknown; /* the path of a build in which it is, or NULL */

	uint32_t builds;			/* the set of those that watched it */
	int64_t longest_ns, missed_ns, host_ns; /* over them; missed is calendar time that did not watch it */

	const struct verdict *match; /* in the build in hand: the least watched of those that are certainly it */
	struct inlining_keys keys;
};

/* A watched binary that may be a build too. */
struct possible_build {
	const char *path;
	int64_t last_ns; /* until when it may have run */
};

struct lineage {
	struct lineage_build first;
	struct time_span span;
	struct matched_names names;
	bool has_names;

	struct evidence_list met; /* who watched and sampled which build when */
	struct strings paths;	  /* of those, and owner of all other paths here */
	VEC(struct possible_build) possible_builds;
	struct watch_gaps gaps;

	struct coverage *subject;
	struct trail *trails; /* by position of the leader in the survey; NULL until there is a second build */
	bool subject_ran;
	VEC(struct build_set) sets;
	struct evidence_list evidence;
	struct observed_builds builds;

	struct carried *carried; /* NULL unless there are trails, and the subject has blocks */

	const struct coverage *other; /* the build in hand */
	int64_t other_last_ns;
	const char *counted_path; /* its path, if it ran in the time that counts */
};

static uint32_t extend_set(struct lineage *lineage, uint32_t set, uint32_t build)
{
	if (lineage->sets.items[set].next_build != build + 1) {
		vec_push(&lineage->sets, { set, build, .calendar_ns = -1 });
		lineage->sets.items[set].next = (uint32_t)lineage->sets.count - 1;
		lineage->sets.items[set].next_build = build + 1;
	}
	return lineage->sets.items[set].next;
}

/* Keeps the most definite reason not to call it dead, so that the order of the builds does not matter. */
static void add_doubt(const struct lineage *lineage, struct trail *trail, enum coverage_state state, bool maybe)
{
	trail->doubt_until_ns = MAX(trail->doubt_until_ns, lineage->other_last_ns);
	if (trail->reason && (maybe > trail->maybe || (maybe == trail->maybe && state >= trail->doubt)))
		return;
	trail->doubt = state;
	trail->maybe = maybe;
	trail->reason = state == COVERAGE_UNWATCHABLE ? "it could not be watched in another build"
			: maybe			      ? "may have been inlined in another build"
						      : "inlined in another build";
}

static void add_match(void *context, struct function_match match)
{
	struct lineage *lineage = context;
	struct trail *trail = &lineage->trails[match.ours];
	const struct verdict *theirs = coverage_verdict_of(lineage->other, match.theirs);

	if (lineage->carried)
		carried_match(lineage->carried, match);
	if (theirs->state == COVERAGE_EXECUTED)
		verdict_add_run(&trail->run, &(struct mark){ 0, theirs->kinds, theirs->first_ns, theirs->last_ns,
							     match.certain ? theirs->samples : 0 });
	else if (theirs->state == COVERAGE_INLINED || theirs->state == COVERAGE_UNWATCHABLE)
		add_doubt(lineage, trail, theirs->state, theirs->maybe);
	else if (theirs->may_run_inlined)
		add_doubt(lineage, trail, COVERAGE_INLINED, true);
	if (theirs->inlining_unknown && lineage->counted_path)
		trail->inlining_unknown = lineage->counted_path;
	if (match.certain && (!trail->match || theirs->watched_ns < trail->match->watched_ns))
		trail->match = theirs;
}

static void add_exit_code(void *context, struct function_match match)
{
	struct lineage *lineage = context;
	const struct verdict *theirs = coverage_verdict_of(lineage->other, match.theirs);

	if (theirs->kinds & MARK_AT_EXIT)
		verdict_add_run(&lineage->trails[match.ours].run,
				&(struct mark){ 0, theirs->kinds, theirs->first_ns, theirs->last_ns });
}

static void add_time(struct lineage *lineage, struct trail *trail, const struct verdict *verdict, uint32_t build,
		     int64_t calendar_ns)
{
	if (!verdict || !verdict->host_watched_ns)
		return;
	trail->builds = extend_set(lineage, trail->builds, build);
	trail->longest_ns = MAX(trail->longest_ns, verdict->watched_ns);
	trail->missed_ns = time_add(trail->missed_ns, MAX(calendar_ns - verdict->watched_ns, 0));
	trail->host_ns = time_add(trail->host_ns, verdict->host_watched_ns);
}

static void keep_evidence(struct lineage *lineage, const struct lineage_build *build, const struct coverage *coverage)
{
	evidence_list_drop_marks(build->evidence);
	vec_each(record, build->evidence) {
		record->build = (uint32_t)lineage->builds.count;
		evidence_list_add(&lineage->evidence, record);
	}
	lineage->evidence.samples = count_add(lineage->evidence.samples, build->evidence->samples);
	vec_push(&lineage->builds, { xstrdup(build->path), xstrdup(build->build_id), coverage->observed.sums });
}

static const char *keep_path(struct lineage *lineage, const char *path)
{
	vec_push(&lineage->paths, xstrdup(path));
	return *vec_last(&lineage->paths);
}

static void keep_times(struct lineage *lineage, const struct lineage_build *build)
{
	vec_each(record, build->evidence) {
		struct evidence copy = { record->source,
					 xstrdup(record->host_id),
					 xstrdup(record->host_name),
					 record->time_ns,
					 .build = (uint32_t)lineage->paths.count,
					 .sampled = record->sampled };

		vec_each(period, &record->periods) {
			vec_push(&copy.periods, *period);
			vec_last(&copy.periods)->roster = NULL;
		}
		vec_each(path, &record->copies)
			vec_push(&copy.copies, xstrdup(*path));
		vec_push(&lineage->met, copy);
	}
	keep_path(lineage, build->path);
}

struct lineage *lineage_new(const struct lineage_build *subject, struct time_span span)
{
	struct lineage *lineage = xcalloc(1, sizeof(*lineage));

	*lineage = (struct lineage){ *subject, span };
	keep_times(lineage, subject);
	return lineage;
}

void lineage_free(struct lineage *lineage)
{
	if (!lineage)
		return;
	matched_names_clear(&lineage->names);
	evidence_list_clear(&lineage->met);
	strings_clear(&lineage->paths);
	vec_clear(&lineage->possible_builds);
	watch_gaps_clear(&lineage->gaps);
	free(lineage->trails);
	carried_free(lineage->carried);
	vec_clear(&lineage->sets);
	evidence_list_clear(&lineage->evidence);
	observed_builds_clear(&lineage->builds);
	free(lineage);
}

/* This demangles, so it is put off until there is a second build. */
static struct matched_names *names_of_subject(struct lineage *lineage)
{
	if (!lineage->has_names)
		lineage->names = matched_names_of(lineage->first.survey);
	lineage->has_names = true;
	return &lineage->names;
}

/* Begins with what the subject's own evidence says. */
static void start_trails(struct lineage *lineage)
{
	const struct coverage *subject = lineage->subject;
	int64_t calendar_ns = subject->grounds.time.calendar_ns;

	lineage->trails = xcalloc(subject->survey->functions.count + 1, sizeof(*lineage->trails));
	lineage->carried = subject->lines.blocks.count ? carried_new(lineage->subject) : NULL;
	vec_push(&lineage->sets, { 0 });
	vec_each(verdict, &subject->verdicts) {
		struct trail *trail = &lineage->trails[verdict->function->leader];

		add_time(lineage, trail, verdict, 0, calendar_ns);
		if (verdict->may_run_inlined && (lineage->subject_ran || calendar_ns))
			*trail = (struct trail){ .doubt = COVERAGE_INLINED,
						 .reason = "inlined into code that may have run",
						 .maybe = true,
						 .doubt_until_ns = INT64_MAX };
		if (verdict->state != COVERAGE_EXECUTED)
			trail->keys = survey_inlining_keys(subject->survey, verdict->function);
	}
}

enum relation lineage_relation(struct lineage *lineage, const struct survey *survey)
{
	CLEANUP(matched_names_clear) struct matched_names theirs = matched_names_of(survey);

	if (function_match_mostly(names_of_subject(lineage), &theirs))
		return RELATION_BUILD;
	return survey->has_symbols && lineage->first.survey->has_symbols ? RELATION_NONE : RELATION_UNKNOWN;
}

static void note_run(int64_t *last_ns, struct time_span span, int64_t start_ns, int64_t end_ns)
{
	if (end_ns >= span.since_ns && (!span.until_ns || start_ns < span.until_ns))
		*last_ns = MAX(*last_ns, MAX(end_ns, 1));
}

/* Until when a build may have run within the span, or 0 if it did not. */
static int64_t last_run(const struct evidence_list *evidence, struct time_span span)
{
	int64_t last_ns = 0;

	vec_each(record, evidence) {
		if (record->source == EVIDENCE_SAMPLES && record->time_ns)
			note_run(&last_ns, span, record->sampled.first_ns, record->time_ns);
		vec_each(period, &record->periods)
			if (period->loaded_ns || (watch_state_voids(period->state) && evidence_is_watch(record)))
				note_run(&last_ns, span, period->start_ns, period->end_ns);
	}
	vec_each(mark, &evidence->ran)
		note_run(&last_ns, span, mark->first_ns, MAX(mark->first_ns, mark->last_ns));
	return last_ns;
}

static bool is_watched(const struct evidence_list *evidence)
{
	vec_each(record, evidence)
		if (evidence_is_watch(record))
			return true;
	return false;
}

static bool has_exit_code(const struct evidence_list *evidence)
{
	vec_each(mark, &evidence->ran)
		if (mark->kinds & MARK_AT_EXIT)
			return true;
	return false;
}

bool lineage_meet(struct lineage *lineage, const struct lineage_build *build, enum relation relation)
{
	int64_t last_ns = last_run(build->evidence, lineage->span);

	/* If it may be a build, running without a watch restarts the count, but a watch on it adds no time. */
	if (relation == RELATION_UNKNOWN && is_watched(build->evidence))
		vec_push(&lineage->possible_builds, { keep_path(lineage, build->path), last_ns });
	else if (relation != RELATION_NONE)
		keep_times(lineage, build);
	return relation == RELATION_BUILD && (last_ns || has_exit_code(build->evidence));
}

static void find_gaps(struct lineage *lineage)
{
	struct count_restart *restart = &lineage->gaps.restart;

	evidence_list_sort(&lineage->met);
	lineage->gaps = watch_gaps_of(&lineage->met, lineage->span);
	if (restart->cause == BLIND_UNWATCHED_BUILD)
		restart->path = xstrdup(lineage->paths.items[restart->build]);
	evidence_list_clear(&lineage->met);
}

void lineage_start(struct lineage *lineage, struct coverage *coverage)
{
	const struct lineage_build *first = &lineage->first;

	find_gaps(lineage);
	coverage_clear(coverage);
	coverage_judge_with(first->survey, first->evidence, &lineage->gaps, coverage);
	lineage->subject = coverage;
	lineage->subject_ran = first->evidence->ran.count;
	keep_evidence(lineage, first, coverage);
}

void lineage_add(struct lineage *lineage, const struct lineage_build *build)
{
	const struct coverage *subject = lineage->subject;
	const struct survey *survey = build->survey;
	CLEANUP(matched_names_clear) struct matched_names names = matched_names_of(survey);
	CLEANUP(coverage_clear) struct coverage other = { 0 };
	/* A build that was not watched has either restarted the count, or run on hosts outside the report. */
	const int64_t last_ns = last_run(build->evidence, lineage->span);
	bool counted = is_watched(build->evidence) && last_ns > lineage->gaps.counted.since_ns;
	/* Then a function that it seems to lack may be there without a name, or inlined. */
	bool hides = !survey->has_symbols || !survey->has_dwarf || survey_count_undescribed(survey);

	coverage_judge_with(survey, build->evidence, &lineage->gaps, &other);
	if (!lineage->trails)
		start_trails(lineage);
	lineage->counted_path = counted ? keep_path(lineage, build->path) : NULL;
	lineage->other = &other;
	lineage->other_last_ns = last_ns;
	function_match_all(names_of_subject(lineage), &names, last_ns ? add_match : add_exit_code, lineage);
	lineage->other = NULL;
	/* A build from before the span shows only what the next stop will need. */
	if (!last_ns)
		return;
	if (lineage->carried)
		carried_add(lineage->carried, &other, counted ? last_ns : 0);

	vec_each(verdict, &subject->verdicts) {
		struct trail *trail = &lineage->trails[verdict->function->leader];

		if (!trail->match && verdict->function->source_name && survey_has_only_inlined(survey, &trail->keys))
			add_doubt(lineage, trail, COVERAGE_INLINED, true);
		if (!trail->match && counted && (hides || !verdict->function->source_name))
			trail->inlining_unknown = lineage->counted_path;
		add_time(lineage, trail, TAKE(trail->match), (uint32_t)lineage->builds.count,
			 other.grounds.time.calendar_ns);
	}
	keep_evidence(lineage, build, &other);
}

static int64_t calendar_of_set(struct lineage *lineage, uint32_t set)
{
	if (lineage->sets.items[set].calendar_ns < 0) {
		CLEANUP(freep) bool *members = xcalloc(lineage->builds.count, sizeof(*members));

		for (uint32_t rest = set; rest; rest = lineage->sets.items[rest].rest)
			members[lineage->sets.items[rest].build] = true;
		lineage->sets.items[set].calendar_ns =
			watch_time_of(&lineage->evidence, members, lineage->gaps.counted).calendar_ns;
	}
	return lineage->sets.items[set].calendar_ns;
}

/* Blocks settle whether inlined copies run, so the doubts of other builds hold only for as long as those ran. */
static bool outlasts_doubt(const struct lineage *lineage, const struct trail *trail, struct verdict *verdict)
{
	if (!trail->reason || verdict->state != COVERAGE_NEVER_ENTERED || !verdict->has_copies)
		return false;

	const int64_t since_doubt_ns =
		carried_time_of(lineage->carried, verdict->function->leader, trail->doubt_until_ns);
	const int64_t watched_ns = MAX(MIN(since_doubt_ns, verdict->watched_ns), since_doubt_ns - trail->missed_ns);

	if (watched_ns)
		verdict->host_watched_ns = verdict->watched_ns = watched_ns;
	return watched_ns;
}

static void conclude(struct lineage *lineage, const struct trail *trail, struct verdict *verdict)
{
	const struct verdict *run = &trail->run;

	if (run->kinds) {
		verdict_add_run(verdict, &(struct mark){ 0, run->kinds, run->first_ns, run->last_ns, run->samples });
		verdict->state = COVERAGE_EXECUTED;
		verdict->reason = NULL;
	}
	if (verdict->state == COVERAGE_EXECUTED || verdict->state == COVERAGE_UNWATCHABLE || !trail->builds ||
	    outlasts_doubt(lineage, trail, verdict))
		return;
	/* The watched time of other builds does not count for one that runs without probes. */
	if (!lineage->subject->grounds.watched && !lineage->subject->grounds.time.summed_ns)
		return;
	verdict->watched_ns = MAX(trail->longest_ns, calendar_of_set(lineage, trail->builds) - trail->missed_ns);
	verdict->host_watched_ns = trail->host_ns;
	if (verdict->state == COVERAGE_INLINED && (!verdict->maybe || !trail->reason || trail->maybe))
		return;
	verdict->state = trail->reason ? trail->doubt : COVERAGE_NEVER_ENTERED;
	verdict->reason = trail->reason;
	verdict->maybe = trail->maybe;
}

/* Returns a sentence that names a binary because of which some source cannot be called dead, or NULL. */
static char *judge_source(struct lineage *lineage)
{
	const char *possible_build = NULL, *build = NULL;
	bool affected = false;

	vec_each(each, &lineage->possible_builds)
		if (each->last_ns > lineage->gaps.counted.since_ns)
			possible_build = each->path;
	vec_each(verdict, &lineage->subject->verdicts) {
		const char *other =
			lineage->trails ? lineage->trails[verdict->function->leader].inlining_unknown : NULL;
		bool never = verdict->state == COVERAGE_NEVER_ENTERED;

		if (never && !verdict->inlining_unknown && (other || possible_build)) {
			affected = true;
			build = other ?: build;
		}
		verdict->inlining_unknown |= other || possible_build;
		verdict->machine_code_only = never && verdict->inlining_unknown;
	}
	if (!affected)
		return NULL;
	if (possible_build)
		return xasprintf("%s ran too, and may be another build. Without its symbols that cannot be told, so no "
				 "source is called dead. Leave it out with --since or --one-build.",
				 possible_build);
	return xasprintf("Another build (%s) ran without debug information that shows what was inlined, so source that "
			 "may have run there is not called dead. Leave it out with --since or --one-build.",
			 build);
}

void lineage_finish(struct lineage *lineage)
{
	struct coverage *subject = lineage->subject;
	struct grounds own = subject->grounds;

	if (lineage->trails)
		vec_each(verdict, &subject->verdicts)
			conclude(lineage, &lineage->trails[verdict->function->leader], verdict);
	if (lineage->builds.count > 1) {
		evidence_list_sort(&lineage->evidence);
		observed_clear(&subject->observed);
		grounds_clear(&subject->grounds);
		observed_gather(subject->survey, &lineage->evidence, &lineage->gaps, &subject->observed,
				&subject->grounds);
		subject->grounds.watched = own.watched;
		subject->grounds.instrumented = own.instrumented;
	}
	subject->grounds.unreadable = judge_source(lineage);
	if (lineage->carried)
		carried_finish(lineage->carried);
	if (subject->grounds.unreadable)
		vec_push(&subject->observed.caveats, xstrdup(subject->grounds.unreadable));
	subject->observed.builds = lineage->builds;
	lineage->builds = (struct observed_builds){ 0 };
}
