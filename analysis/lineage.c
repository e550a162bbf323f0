#include "analysis/lineage.h"

#include "analysis/function_match.h"
#include "analysis/observed.h"
#include "common/units.h"

/* A set of builds: another set, and one build more. Most functions share a few. The set at position 0 is empty. */
struct build_set {
	uint32_t rest, build;
	uint32_t next;	     /* this set and the build in hand, if `next_build` is that build */
	uint32_t next_build; /* from 1 */
	int64_t calendar_ns; /* -1 until it is needed */
};

/* What the builds so far say of one function of the subject. */
struct trail {
	struct verdict run;	   /* kinds, times and samples */
	enum coverage_state doubt; /* inlined or unwatchable, if `reason` is set */
	const char *reason;
	bool maybe;

	uint32_t builds;			/* the set of those that watched it */
	int64_t longest_ns, missed_ns, host_ns; /* over them; missed is calendar time that did not watch it */

	const struct verdict *match; /* in the build in hand: the least watched of those that are certainly it */
	struct inlining_keys keys;
};

struct lineage {
	const struct coverage *subject;
	struct time_span span;
	struct matched_names names;
	struct trail *trails; /* by position in the survey; only those of leaders are used */
	bool has_keys;
	VEC(struct build_set) sets;
	struct evidence_list evidence;
	json_t *builds;
	uint64_t nameless, undescribed; /* other builds that ran, without symbols and without known inlining */

	char *stranger; /* the path of a binary that may be a build too */

	const struct verdict **verdicts; /* of the build in hand, by position */
};

static uint32_t position_of(const struct coverage *coverage, const struct verdict *verdict)
{
	return (uint32_t)(verdict->function - coverage->survey->functions.items);
}

static uint32_t extend_set(struct lineage *lineage, uint32_t set, uint32_t build)
{
	if (lineage->sets.items[set].next_build != build + 1) {
		vec_push(&lineage->sets, { set, build, .calendar_ns = -1 });
		lineage->sets.items[set].next = (uint32_t)lineage->sets.count - 1;
		lineage->sets.items[set].next_build = build + 1;
	}
	return lineage->sets.items[set].next;
}

/* The surest doubt stands, whatever the order of the builds. */
static void add_doubt(struct trail *trail, enum coverage_state state, bool maybe)
{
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
	const struct verdict *theirs = lineage->verdicts[match.theirs];

	if (theirs->state == COVERAGE_EXECUTED)
		verdict_add_run(&trail->run, &(struct mark){ 0, theirs->kinds, theirs->first_ns, theirs->last_ns,
							     match.certain ? theirs->samples : 0 });
	else if (theirs->state == COVERAGE_INLINED || theirs->state == COVERAGE_UNWATCHABLE)
		add_doubt(trail, theirs->state, theirs->maybe);
	else if (theirs->may_run_inlined)
		add_doubt(trail, COVERAGE_INLINED, true);
	if (match.certain && (!trail->match || theirs->watched_ns < trail->match->watched_ns))
		trail->match = theirs;
}

static void add_time(struct lineage *lineage, struct trail *trail, const struct verdict *verdict, int64_t calendar_ns)
{
	if (!verdict || !verdict->host_watched_ns)
		return;
	trail->builds = extend_set(lineage, trail->builds, (uint32_t)json_array_size(lineage->builds));
	trail->longest_ns = MAX(trail->longest_ns, verdict->watched_ns);
	trail->missed_ns = time_add(trail->missed_ns, MAX(calendar_ns - verdict->watched_ns, 0));
	trail->host_ns = time_add(trail->host_ns, verdict->host_watched_ns);
}

static void keep_evidence(struct lineage *lineage, const struct lineage_build *build)
{
	json_t *entry = json_pack("{so so}", "path", json_text(build->path), "build_id", json_text(build->build_id));

	for (const char *const *key = (const char *const[]){ "from_ns", "to_ns", "watched_ns", "host_watched_ns",
							     "hosts", "unwatched_hosts", "samples", NULL };
	     *key; key++)
		json_object_set(entry, *key, json_object_get(build->coverage->observed, *key));
	evidence_list_drop_marks(build->evidence);
	vec_each(record, build->evidence) {
		record->build = (uint32_t)json_array_size(lineage->builds);
		evidence_list_add(&lineage->evidence, record);
	}
	lineage->evidence.samples = count_add(lineage->evidence.samples, build->evidence->samples);
	json_array_append_new(lineage->builds, entry);
}

static int64_t calendar_of(const struct lineage_build *build)
{
	return (int64_t)json_get_count(build->coverage->observed, "watched_ns");
}

struct lineage *lineage_new(const struct lineage_build *subject, struct time_span span)
{
	struct lineage *lineage = xcalloc(1, sizeof(*lineage));
	const struct coverage *coverage = subject->coverage;

	*lineage = (struct lineage){ coverage, span, .builds = json_array() };
	lineage->trails = xcalloc(coverage->survey->functions.count + 1, sizeof(*lineage->trails));
	vec_push(&lineage->sets, { 0 });
	vec_each(verdict, &coverage->verdicts) {
		struct trail *trail = &lineage->trails[position_of(coverage, verdict)];

		add_time(lineage, trail, verdict, calendar_of(subject));
		if (verdict->may_run_inlined && (subject->evidence->ran.count || calendar_of(subject)))
			*trail = (struct trail){ .doubt = COVERAGE_INLINED,
						 .reason = "inlined into code that may have run",
						 .maybe = true };
	}
	keep_evidence(lineage, subject);
	return lineage;
}

void lineage_free(struct lineage *lineage)
{
	if (!lineage)
		return;
	matched_names_clear(&lineage->names);
	free(lineage->trails);
	free(lineage->stranger);
	vec_clear(&lineage->sets);
	evidence_list_clear(&lineage->evidence);
	json_decref(lineage->builds);
	free(lineage);
}

/* Only once there is a second build, since it demangles. */
static void prepare_names(struct lineage *lineage)
{
	const struct coverage *subject = lineage->subject;

	if (lineage->has_keys)
		return;
	lineage->has_keys = true;
	lineage->names = matched_names_of(subject->survey);
	vec_each(verdict, &subject->verdicts)
		if (verdict->state != COVERAGE_EXECUTED)
			lineage->trails[position_of(subject, verdict)].keys =
				survey_inlining_keys(subject->survey, verdict->function);
}

static bool overlaps(struct time_span span, int64_t start_ns, int64_t end_ns)
{
	return end_ns >= span.since_ns && (!span.until_ns || start_ns < span.until_ns);
}

static bool is_within(const struct evidence_list *evidence, struct time_span span)
{
	vec_each(record, evidence)
		vec_each(period, &record->periods)
			if (period->loaded_ns && overlaps(span, period->start_ns, period->end_ns))
				return true;
	vec_each(mark, &evidence->ran)
		if (overlaps(span, mark->first_ns, MAX(mark->first_ns, mark->last_ns)))
			return true;
	return false;
}

bool lineage_resembles(struct lineage *lineage, const struct lineage_build *build)
{
	const struct survey *survey = build->coverage->survey;
	CLEANUP(matched_names_clear) struct matched_names theirs = matched_names_of(survey);

	prepare_names(lineage);
	if (function_match_mostly(&lineage->names, &theirs))
		return true;
	if (!lineage->stranger && !(survey->has_symbols && lineage->subject->survey->has_symbols) &&
	    is_within(build->evidence, lineage->span))
		lineage->stranger = xstrdup(build->path);
	return false;
}

void lineage_add(struct lineage *lineage, const struct lineage_build *build)
{
	const struct coverage *subject = lineage->subject, *other = build->coverage;

	if (!is_within(build->evidence, lineage->span))
		return;

	CLEANUP(matched_names_clear) struct matched_names names = matched_names_of(other->survey);

	prepare_names(lineage);
	lineage->verdicts = xcalloc(other->survey->functions.count + 1, sizeof(const struct verdict *));
	vec_each(verdict, &other->verdicts)
		lineage->verdicts[position_of(other, verdict)] = verdict;
	function_match_all(&lineage->names, &names, add_match, lineage);
	free(TAKE(lineage->verdicts));

	vec_each(verdict, &subject->verdicts) {
		struct trail *trail = &lineage->trails[position_of(subject, verdict)];

		if (!trail->match && verdict->function->source_name &&
		    survey_has_only_inlined(other->survey, &trail->keys))
			add_doubt(trail, COVERAGE_INLINED, true);
		add_time(lineage, trail, TAKE(trail->match), calendar_of(build));
	}
	lineage->nameless += !other->survey->has_symbols;
	lineage->undescribed += other->survey->has_symbols && !other->survey->has_dwarf;
	keep_evidence(lineage, build);
}

static int64_t calendar_of_set(struct lineage *lineage, uint32_t set)
{
	if (lineage->sets.items[set].calendar_ns < 0) {
		CLEANUP(freep) bool *members = xcalloc(json_array_size(lineage->builds), sizeof(*members));

		for (uint32_t rest = set; rest; rest = lineage->sets.items[rest].rest)
			members[lineage->sets.items[rest].build] = true;
		lineage->sets.items[set].calendar_ns =
			watch_time_of(&lineage->evidence, members, lineage->span).calendar_ns;
	}
	return lineage->sets.items[set].calendar_ns;
}

static void conclude(struct lineage *lineage, const struct trail *trail, struct verdict *verdict)
{
	const struct verdict *run = &trail->run;

	if (run->kinds) {
		verdict_add_run(verdict, &(struct mark){ 0, run->kinds, run->first_ns, run->last_ns, run->samples });
		verdict->state = COVERAGE_EXECUTED;
		verdict->reason = NULL;
	}
	if (verdict->state == COVERAGE_EXECUTED || verdict->state == COVERAGE_UNWATCHABLE || !trail->builds)
		return;
	verdict->watched_ns = MAX(trail->longest_ns, calendar_of_set(lineage, trail->builds) - trail->missed_ns);
	verdict->host_watched_ns = trail->host_ns;
	if (verdict->state == COVERAGE_INLINED && (!verdict->maybe || !trail->reason || trail->maybe))
		return;
	verdict->state = trail->reason ? trail->doubt : COVERAGE_NEVER_ENTERED;
	verdict->reason = trail->reason;
	verdict->maybe = trail->maybe;
}

static void warn_of_builds(const struct lineage *lineage, json_t *caveats)
{
	if (lineage->nameless || !lineage->subject->survey->has_symbols)
		json_array_append_new(caveats,
				      json_text("Functions are followed through builds by name, so what ran without "
						"a symbol counts only within its own build."));
	if (lineage->undescribed)
		json_array_append_new(
			caveats, json_textf("What was inlined is unknown in %s of the other builds, which had no DWARF "
					    "or were not watched.",
					    format_count(lineage->undescribed).text));
}

void lineage_finish(struct lineage *lineage, struct coverage *subject)
{
	if (json_array_size(lineage->builds) > 1) {
		vec_each(verdict, &subject->verdicts)
			conclude(lineage, &lineage->trails[position_of(subject, verdict)], verdict);
		evidence_list_sort(&lineage->evidence);
		json_decref(subject->observed);
		subject->observed = observed_describe(subject->survey, &lineage->evidence, lineage->span,
						      watch_time_of(&lineage->evidence, NULL, lineage->span));
		warn_of_builds(lineage, json_object_get(subject->observed, "caveats"));
	}
	if (lineage->stranger)
		json_array_append_new(
			json_object_get(subject->observed, "caveats"),
			json_textf("%s ran too, and may be another build. Without symbols in both that cannot be "
				   "told, so what ran there may be listed as never entered.",
				   lineage->stranger));
	json_object_set(subject->observed, "builds", lineage->builds);
}
