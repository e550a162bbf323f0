/* A wrong "never entered" gets live code deleted, so every doubt here ends in another state. */
#include "analysis/coverage/coverage.h"

/* The strongest sign, in any cohort, that a function was not entered. */
enum progress {
	PROGRESS_NONE,
	PROGRESS_UNCOVERED,
	PROGRESS_ARMED,
};

static const char *const unseen_reasons[] = {
	[PROGRESS_NONE] = "not watched",
	[PROGRESS_UNCOVERED] = "uncovered, but no cold-coverage run of that time was imported with --followed-recipe",
	[PROGRESS_ARMED] = "nothing has loaded it while it was watched",
};

/* The watched time in the cohorts that show that a function was not entered. */
struct proof {
	int64_t longest_ns, summed_ns;
};

/* The periods of one source that share a roster. */
struct cohort {
	const struct roster *roster;
	enum evidence_source source;
	uint32_t number;	     /* from 1 */
	struct watch_periods loaded; /* those with time that counts */
};

/* What is known of one source function. */
struct totals {
	struct verdict *verdict;
	struct proof probed, instrumented;
	uint32_t entries;	/* its parts that can be entered */
	uint32_t first_copy;	/* of those that it holds: from 1, in judge.copies */
	uint32_t cohort, armed; /* the latest cohort that armed any of its entries, and how many */
	uint8_t obstacle;	/* enum obstacle, of one of its entries */
	uint8_t progress;	/* enum progress */
	bool refused, ambiguous, may_be_inlined;
	bool ran_refused; /* a process ran in the time that counts where the kernel had refused the probe */
};

/* A copy of one function, inlined into another. */
struct copy {
	struct totals *guest, *host;
	size_t next; /* in the same host */
};

struct judge {
	const struct survey *survey;
	struct time_span span;
	int64_t asked_until_ns; /* a probe's loss counts up to then, also if it is dated in the future */
	const struct grounds *grounds;
	VEC(struct totals) totals; /* by position in the survey; only those of leaders are used */
	VEC(struct copy) copies;
};

static struct totals *totals_of(const struct judge *judge, uint32_t position)
{
	return &judge->totals.items[judge->survey->functions.items[position].leader];
}

static void gather_parts(struct judge *judge, uint32_t *next_part)
{
	const struct surveyed_function *functions = judge->survey->functions.items;

	memset(next_part, 0xff, judge->survey->functions.count * sizeof(*next_part));
	for (uint32_t i = (uint32_t)judge->survey->functions.count; i-- > 0;) {
		const struct surveyed_function *part = &functions[i];
		struct totals *totals = totals_of(judge, i);

		totals->verdict->function = &functions[part->leader];
		totals->verdict->size += part->size;
		totals->may_be_inlined |= !!(part->flags & SURVEYED_MAY_BE_INLINED);
		totals->verdict->inlining_unknown |=
			!judge->survey->has_dwarf || part->flags & SURVEYED_INLINING_UNKNOWN;
		if (part->obstacle != OBSTACLE_COLD_PART) {
			totals->entries++;
			totals->obstacle = part->obstacle ?: totals->obstacle;
		}
		if (part->leader != i) {
			next_part[i] = next_part[part->leader];
			next_part[part->leader] = i;
		}
		for (uint32_t h = 0; h < part->host_count; h++) {
			struct totals *host = totals_of(judge, judge->survey->hosts.items[part->first_host + h]);

			if (host == totals)
				continue;
			vec_push(&judge->copies, (struct copy){ totals, host, host->first_copy });
			host->first_copy = (uint32_t)judge->copies.count;
		}
	}
}

void verdict_add_run(struct verdict *verdict, const struct mark *mark)
{
	verdict->first_ns = verdict->kinds ? MIN(verdict->first_ns, mark->first_ns) : mark->first_ns;
	verdict->last_ns = MAX(verdict->last_ns, MAX(mark->first_ns, mark->last_ns));
	verdict->samples = count_add(verdict->samples, mark->samples);
	verdict->kinds |= mark->kinds & MARK_RAN;
}

/* True for the site that completes the cohort's watch on a function. */
static bool add_armed(struct totals *totals, const struct surveyed_function *part, const struct cohort *cohort,
		      const struct site *site)
{
	bool probes = cohort->source == EVIDENCE_PROBES;

	/* A probe is evidence only for the address that it is on. */
	if (probes && (site->vaddr != part->vaddr || part->obstacle))
		return false;
	if (totals->cohort != cohort->number) {
		totals->cohort = cohort->number;
		totals->armed = 0;
	}
	return ++totals->armed == (probes ? totals->entries : 1);
}

static void add_cohort(struct judge *judge, struct cohort *cohort)
{
	const struct roster *roster = cohort->roster;
	struct watch_time time = watch_time_in(&cohort->loaded);
	bool probes = cohort->source == EVIDENCE_PROBES;

	for (size_t i = 0; i < roster->sites->count; i++) {
		const struct site *site = &roster->sites->items[i];
		uint32_t position = site->kind == SITE_BLOCK ? SURVEY_NONE : survey_find(judge->survey, site->vaddr);

		if (position == SURVEY_NONE)
			continue;

		struct totals *totals = totals_of(judge, position);

		if (bitmap_get(&roster->refused, i)) {
			totals->refused |= probes;
			totals->ran_refused |= probes && time.summed_ns;
			totals->ambiguous |= !probes;
		} else if (bitmap_get(&roster->armed, i) &&
			   add_armed(totals, &judge->survey->functions.items[position], cohort, site)) {
			struct proof *proof = probes ? &totals->probed : &totals->instrumented;

			totals->progress = MAX(totals->progress, probes ? PROGRESS_ARMED : PROGRESS_UNCOVERED);
			proof->longest_ns = MAX(proof->longest_ns, time.calendar_ns);
			proof->summed_ns = time_add(proof->summed_ns, time.summed_ns);
		}
	}
}

static void add_mark(struct judge *judge, const struct mark *mark)
{
	uint32_t position = survey_find(judge->survey, mark->vaddr);
	struct time_span span = judge->span;

	if (position == SURVEY_NONE)
		return;

	struct verdict *verdict = totals_of(judge, position)->verdict;

	/* The times of marks are rounded down to the millisecond. */
	if (mark->kinds & MARK_RAN)
		verdict_add_run(verdict, mark);
	else if (mark->kinds & MARK_LOST && MAX(mark->first_ns, mark->last_ns) > span.since_ns - NS_PER_SECOND / 1000)
		verdict->probe_lost |= !judge->asked_until_ns || mark->first_ns < judge->asked_until_ns;
}

static void add_record(struct map *cohorts, const struct evidence *record, struct time_span span)
{
	CLEANUP(watch_periods_clear) struct watch_periods periods = watch_periods_within(record, span);

	vec_each(period, &periods) {
		if (!period->roster || period->state != WATCH_ARMED)
			continue;

		uint64_t key = (uintptr_t)period->roster + record->source;
		struct cohort *cohort = map_get(cohorts, key);

		if (!cohort) {
			cohort = xcalloc(1, sizeof(*cohort));
			*cohort = (struct cohort){ period->roster, record->source, (uint32_t)cohorts->count + 1 };
			map_put(cohorts, key, cohort);
		}
		if (period->loaded_ns)
			vec_push(&cohort->loaded, *period);
	}
}

static void add_evidence(struct judge *judge, const struct evidence_list *evidence)
{
	CLEANUP(map_clear) struct map cohorts = { 0 };

	vec_each(mark, &evidence->ran)
		add_mark(judge, mark);
	vec_each(record, evidence)
		if (record->source != EVIDENCE_SAMPLES)
			add_record(&cohorts, record, judge->span);
	map_each(slot, &cohorts) {
		struct cohort *cohort = slot->value;

		add_cohort(judge, cohort);
		vec_clear(&cohort->loaded);
		free(cohort);
	}
}

static const char *unseen_reason(const struct grounds *grounds, enum progress progress)
{
	if (progress == PROGRESS_UNCOVERED || !grounds->watched || (!progress && grounds->time.summed_ns))
		return unseen_reasons[progress];
	if (grounds->awaits_start)
		return "no process was watched from its exec: a restart will settle it";
	return grounds->restart ? "no time has been watched since the watch was last blind" : unseen_reasons[progress];
}

static void set_state(struct verdict *verdict, enum coverage_state state, const char *reason)
{
	verdict->state = state;
	verdict->reason = reason;
}

/* By the function's own entries, before inlining is looked at. */
static void judge_entries(const struct judge *judge, struct totals *totals)
{
	const char *refused = "the kernel refused to probe it";
	struct verdict *verdict = totals->verdict;

	verdict->inlining_unknown &= !totals->instrumented.summed_ns;
	if (verdict->kinds)
		set_state(verdict, COVERAGE_EXECUTED, NULL);
	else if (verdict->probe_lost || (totals->ran_refused && !totals->instrumented.summed_ns))
		set_state(verdict, COVERAGE_UNWATCHABLE,
			  verdict->probe_lost ? "its probe was missing from a process that ran" : refused);
	else if (totals->probed.summed_ns || totals->instrumented.summed_ns)
		set_state(verdict, COVERAGE_NEVER_ENTERED, NULL);
	else if (totals->progress)
		set_state(verdict, COVERAGE_UNSEEN, unseen_reason(judge->grounds, totals->progress));
	else if (totals->ambiguous)
		set_state(verdict, COVERAGE_UNSEEN, "the profile has its name, but may mean another function");
	else if (judge->grounds->instrumented)
		set_state(verdict, COVERAGE_UNSEEN, "not instrumented");
	else if (totals->obstacle == OBSTACLE_NOT_SURVEYED)
		set_state(verdict, COVERAGE_UNSEEN, obstacle_reason(totals->obstacle));
	else if (totals->obstacle || !totals->entries)
		set_state(verdict, COVERAGE_UNWATCHABLE, obstacle_reason(totals->obstacle ?: OBSTACLE_COLD_PART));
	else if (totals->refused)
		set_state(verdict, COVERAGE_UNWATCHABLE, refused);
	else
		set_state(verdict, COVERAGE_UNSEEN, unseen_reason(judge->grounds, PROGRESS_NONE));
}

/* False if the function has another state already, or if instrumentation, which sees inlined copies too, clears it. */
static bool set_inlined(struct totals *totals, const char *reason, bool maybe)
{
	totals->verdict->may_run_inlined |= totals->verdict->state == COVERAGE_UNSEEN;
	if (totals->verdict->state != COVERAGE_NEVER_ENTERED)
		return false;
	if (totals->instrumented.summed_ns) {
		totals->probed = (struct proof){ 0 };
		return false;
	}
	set_state(totals->verdict, COVERAGE_INLINED, reason);
	totals->verdict->maybe = maybe;
	return true;
}

static void set_hosted(struct totals *guest, const char *reason)
{
	if (guest->verdict->function->flags & SURVEYED_POSSIBLE_HOSTS)
		set_inlined(guest, "may have been inlined into code of its own file", true);
	else
		set_inlined(guest, reason, false);
}

static void judge_inlining(struct judge *judge)
{
	VEC(struct totals *) pending = { 0 };

	vec_each(copy, &judge->copies)
		if (copy->host->verdict->state == COVERAGE_EXECUTED)
			set_hosted(copy->guest, "inlined into code that ran");
	vec_each(copy, &judge->copies)
		if (copy->host->verdict->state == COVERAGE_UNSEEN || copy->host->verdict->state == COVERAGE_UNWATCHABLE)
			set_hosted(copy->guest, "inlined into code that may have run");
	vec_each(totals, &judge->totals) {
		if (totals->may_be_inlined)
			set_inlined(totals, "may have been inlined without a trace", true);
		if (totals->verdict->state == COVERAGE_INLINED)
			vec_push(&pending, totals);
	}

	/* Inlining a function also copies what was inlined into it, and DWARF need not record that. */
	while (pending.count) {
		for (size_t next = pending.items[--pending.count]->first_copy; next;) {
			const struct copy *copy = &judge->copies.items[next - 1];

			if (set_inlined(copy->guest, "may have been inlined along with a function that holds it", true))
				vec_push(&pending, copy->guest);
			next = copy->next;
		}
	}
	vec_clear(&pending);
}

/* The larger of two lower bounds: its best cohort's time, and all watched time less what it missed on any host. */
static int64_t calendar_time(const struct judge *judge, const struct totals *totals)
{
	int64_t longest_ns = MAX(totals->probed.longest_ns, totals->instrumented.longest_ns);
	int64_t missed_ns =
		judge->grounds->time.summed_ns - time_add(totals->probed.summed_ns, totals->instrumented.summed_ns);

	return MIN(MAX(longest_ns, judge->grounds->time.calendar_ns - missed_ns), judge->grounds->time.calendar_ns);
}

static void judge_times(struct judge *judge)
{
	vec_each(totals, &judge->totals) {
		if (totals->verdict->state != COVERAGE_NEVER_ENTERED && totals->verdict->state != COVERAGE_INLINED)
			continue;
		totals->verdict->machine_code_only =
			totals->verdict->state == COVERAGE_NEVER_ENTERED && totals->verdict->inlining_unknown;
		totals->verdict->watched_ns = calendar_time(judge, totals);
		totals->verdict->host_watched_ns = time_add(totals->probed.summed_ns, totals->instrumented.summed_ns);
	}

	/* Probes watched an inlined copy only for as long as the function that holds it. */
	vec_each(copy, &judge->copies) {
		struct verdict *guest = copy->guest->verdict, *host = copy->host->verdict;
		const struct proof *own = &copy->guest->instrumented;

		if (guest->state != COVERAGE_NEVER_ENTERED)
			continue;
		guest->watched_ns = MIN(guest->watched_ns, MAX(host->watched_ns, own->longest_ns));
		guest->host_watched_ns = MIN(guest->host_watched_ns, MAX(host->host_watched_ns, own->summed_ns));
	}
}

void coverage_judge_with(const struct survey *survey, const struct evidence_list *evidence,
			 const struct watch_gaps *gaps, struct coverage *ret)
{
	struct judge judge = { survey, gaps->counted, gaps->asked.until_ns, &ret->grounds };
	const size_t count = survey->functions.count;
	struct verdict *verdicts = xcalloc(count + 1, sizeof(*verdicts));

	*ret = (struct coverage){ survey, { verdicts, 0, count + 1 }, xcalloc(count + 1, sizeof(*ret->next_part)) };
	vec_reserve(&judge.totals, count);
	for (size_t i = 0; i < count; i++)
		vec_push(&judge.totals, { &verdicts[i] });
	observed_gather(survey, evidence, gaps, &ret->observed, &ret->grounds);
	gather_parts(&judge, ret->next_part);
	add_evidence(&judge, evidence);
	vec_each(totals, &judge.totals)
		judge_entries(&judge, totals);
	judge_inlining(&judge);
	judge_times(&judge);
	for (size_t i = 0; i < count; i++)
		if (verdicts[i].function)
			verdicts[ret->verdicts.count++] = verdicts[i];
	vec_clear(&judge.totals);
	vec_clear(&judge.copies);
}

void coverage_judge(const struct survey *survey, const struct evidence_list *evidence, int64_t since_ns,
		    int64_t until_ns, struct coverage *ret)
{
	CLEANUP(watch_gaps_clear)
	struct watch_gaps gaps = watch_gaps_of(evidence, (struct time_span){ since_ns, until_ns });

	coverage_judge_with(survey, evidence, &gaps, ret);
}

void coverage_clear(struct coverage *coverage)
{
	line_coverage_clear(&coverage->lines);
	grounds_clear(&coverage->grounds);
	vec_clear(&coverage->verdicts);
	free(TAKE(coverage->next_part));
	observed_clear(&coverage->observed);
}
