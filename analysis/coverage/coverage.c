/* A wrong "never entered" gets live code deleted, so every doubt here ends in another state. */
#include "analysis/coverage/coverage.h"

#include "analysis/coverage/lines/blocks.h"
#include "analysis/coverage/lines/copies.h"
#include "analysis/coverage/lines/lines.h"
#include "analysis/coverage/time/cohorts.h"
#include "analysis/coverage/time/disuse.h"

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

/* What is known of one source function. */
struct totals {
	struct verdict *verdict;
	struct proof probed, instrumented;
	uint32_t entries;	     /* its parts that can be entered */
	uint32_t first_copy;	     /* of those that it holds: from 1, in judge.copies */
	const struct cohort *cohort; /* the latest that armed any of its entries */
	uint32_t armed;		     /* how many */
	uint8_t obstacle;	     /* enum obstacle, of one of its entries */
	uint8_t progress;	     /* enum progress */
	bool refused, ambiguous, may_be_inlined;
	bool is_disused;  /* it ran, but provably not in the times asked for */
	bool ran_refused; /* a process ran in the time that counts where the kernel had refused the probe */
};

/* A copy of one function, inlined into another. */
struct copy {
	struct totals *guest, *host;
	size_t next; /* in the same host */
};

struct judge {
	const struct survey *survey;
	const struct watch_gaps *gaps;
	const struct grounds *grounds;
	VEC(struct totals) totals; /* by position in the survey; only those of leaders are used */
	VEC(struct copy) copies;
	struct guests guests; /* all zeroes without blocks */
};

static struct totals *totals_of(const struct judge *judge, uint32_t position)
{
	return &judge->totals.items[judge->survey->functions.items[position].leader];
}

static uint32_t leader_of(const struct totals *totals)
{
	return totals->verdict->function->leader;
}

static void list_verdicts(struct judge *judge, struct coverage *coverage)
{
	const struct surveyed_function *functions = judge->survey->functions.items;
	const size_t count = judge->survey->functions.count;

	coverage->verdict_positions = xcalloc(count + 1, sizeof(*coverage->verdict_positions));
	for (uint32_t i = 0; i < count; i++) {
		if (functions[i].leader != i)
			continue;
		coverage->verdict_positions[i] = (uint32_t)coverage->verdicts.count;
		vec_push(&coverage->verdicts, { &functions[i], functions[i].vaddr });
	}
	for (uint32_t i = 0; i < count; i++) {
		coverage->verdict_positions[i] = coverage->verdict_positions[functions[i].leader];
		vec_push(&judge->totals, { coverage_verdict_of(coverage, i) });
	}
}

static void gather_parts(struct judge *judge, uint32_t *next_part)
{
	const struct surveyed_function *functions = judge->survey->functions.items;

	memset(next_part, 0xff, judge->survey->functions.count * sizeof(*next_part));
	for (uint32_t i = (uint32_t)judge->survey->functions.count; i-- > 0;) {
		const struct surveyed_function *part = &functions[i];
		struct totals *totals = totals_of(judge, i);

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

/* True for the site that completes the cohort's watch on a function. */
static bool add_armed(struct totals *totals, const struct surveyed_function *part, const struct cohort *cohort,
		      const struct site *site)
{
	bool probes = cohort->source == EVIDENCE_PROBES;

	/* A probe is evidence only for the address that it is on. */
	if (probes && (site->vaddr != part->vaddr || part->obstacle))
		return false;
	if (totals->cohort != cohort) {
		totals->cohort = cohort;
		totals->armed = 0;
	}
	return ++totals->armed == (probes ? totals->entries : 1);
}

static void add_cohort(struct judge *judge, const struct cohort *cohort)
{
	const struct roster *roster = cohort->roster;
	bool probes = cohort->source == EVIDENCE_PROBES;

	for (size_t i = 0; i < roster->sites->count; i++) {
		const struct site *site = &roster->sites->items[i];
		uint32_t position = site->kind == SITE_BLOCK ? SURVEY_NONE : survey_find(judge->survey, site->vaddr);

		if (position == SURVEY_NONE)
			continue;

		struct totals *totals = totals_of(judge, position);

		if (bitmap_get(&roster->refused, i)) {
			totals->refused |= probes;
			totals->ran_refused |= probes && cohort->time.summed_ns;
			totals->ambiguous |= !probes;
		} else if (bitmap_get(&roster->armed, i) &&
			   add_armed(totals, &judge->survey->functions.items[position], cohort, site)) {
			totals->progress = MAX(totals->progress, probes ? PROGRESS_ARMED : PROGRESS_UNCOVERED);
			proof_add(probes ? &totals->probed : &totals->instrumented, cohort);
		}
	}
}

static void add_mark(struct judge *judge, const struct mark *mark)
{
	uint32_t position = survey_find(judge->survey, mark->vaddr);

	if (position == SURVEY_NONE)
		return;

	const struct surveyed_function *part = &judge->survey->functions.items[position];
	struct verdict *verdict = totals_of(judge, position)->verdict;
	const bool is_entry = mark->vaddr == part->vaddr && part->obstacle != OBSTACLE_COLD_PART;

	if (mark->kinds & MARK_RAN)
		verdict_add_run(verdict, mark);
	else if (is_entry || !judge->survey->blocks.blocks.count)
		verdict->probe_lost |= loss_counts(mark, judge->gaps);
}

static void add_evidence(struct judge *judge, const struct evidence_list *evidence)
{
	CLEANUP(cohorts_clear) struct cohorts cohorts = cohorts_of(evidence, judge->gaps->counted);
	const struct watch_time all = judge->grounds->time;

	vec_each(mark, &evidence->ran)
		add_mark(judge, mark);
	vec_each(cohort, &cohorts)
		add_cohort(judge, cohort);
	/* Without an entry, only its copies can have run. */
	vec_each(totals, &judge->totals)
		if (totals->verdict->function->flags & SURVEYED_ONLY_INLINED && judge->grounds->watched)
			totals->probed = (struct proof){ all.calendar_ns, all.summed_ns, all.runs };
}

static void find_disused(struct judge *judge, const struct evidence_list *evidence, const uint32_t *next_part)
{
	CLEANUP(disuse_clear) struct disuse disuse = disuse_of(evidence, judge->gaps);

	for (uint32_t i = 0; disuse.since_ns && i < judge->totals.count; i++) {
		struct totals *totals = &judge->totals.items[i];

		totals->is_disused = leader_of(totals) == i && totals->probed.summed_ns &&
				     !totals->verdict->probe_lost && !totals->ran_refused;
		for (uint32_t at = i; totals->is_disused && at != SURVEY_NONE; at = next_part[at]) {
			const struct surveyed_function *part = &judge->survey->functions.items[at];

			totals->is_disused = part->obstacle == OBSTACLE_COLD_PART ||
					     disuse_holds(&disuse, totals->verdict, part->vaddr);
		}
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
	if (verdict->kinds && !totals->is_disused)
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

/* Unless the function has another state already, or instrumentation, which sees inlined copies too, clears it. */
static void set_inlined(struct totals *totals, const char *reason, bool maybe)
{
	totals->verdict->may_run_inlined |= totals->verdict->state == COVERAGE_UNSEEN;
	if (totals->verdict->state != COVERAGE_NEVER_ENTERED)
		return;
	if (totals->instrumented.summed_ns) {
		totals->probed = (struct proof){ 0 };
		return;
	}
	set_state(totals->verdict, COVERAGE_INLINED, reason);
	totals->verdict->maybe = maybe;
}

static void set_hosted(struct totals *guest, const char *reason)
{
	if (guest->verdict->function->flags & SURVEYED_POSSIBLE_HOSTS)
		set_inlined(guest, "may have been inlined into code of its own file", true);
	else
		set_inlined(guest, reason, false);
}

static void set_times(const struct judge *judge, struct totals *totals)
{
	const struct proof both = { MAX(totals->probed.longest_ns, totals->instrumented.longest_ns),
				    time_add(totals->probed.summed_ns, totals->instrumented.summed_ns),
				    .partial_ns = totals->probed.partial_ns,
				    .in_shares_ns = totals->probed.in_shares_ns };

	if (totals->verdict->state != COVERAGE_NEVER_ENTERED && totals->verdict->state != COVERAGE_INLINED)
		return;
	totals->verdict->watched_ns = proof_calendar_ns(both, judge->grounds->time);
	totals->verdict->host_watched_ns = both.summed_ns;
	totals->verdict->watched_runs = totals->probed.runs;
}

static enum lodging lodging_of(const struct judge *judge, const struct totals *guest, const struct totals *host)
{
	return guests_lodging(&judge->guests, leader_of(guest), leader_of(host));
}

/* Whether the host's blocks show all that is left there of the guest, so that they decide instead of the host. */
static bool goes_by_blocks(const struct judge *judge, const struct copy *copy)
{
	return lodging_of(judge, copy->guest, copy->host) &&
	       !judge->guests.items[leader_of(copy->guest)].is_traceless &&
	       !(copy->guest->verdict->function->flags & SURVEYED_POSSIBLE_HOSTS);
}

/* Returns whether that is news. Instrumentation sees every copy. */
static bool set_untraced(struct totals *totals)
{
	if (totals->verdict->runs_untraced ||
	    (totals->verdict->state == COVERAGE_NEVER_ENTERED && totals->instrumented.summed_ns))
		return false;
	return totals->verdict->runs_untraced = true;
}

static void judge_hosted(struct judge *judge, unsigned host_states, const char *reason)
{
	vec_each(copy, &judge->copies) {
		if (!(host_states >> copy->host->verdict->state & 1))
			continue;
		if (!goes_by_blocks(judge, copy))
			set_untraced(copy->guest);
		else if (lodging_of(judge, copy->guest, copy->host) == LODGING_IDLE)
			continue;
		set_hosted(copy->guest, reason);
	}
}

/* Inlining a function also copies what was inlined into it, and DWARF need not record that. */
static void judge_nested(struct judge *judge)
{
	const char *reason = "may have been inlined along with a function that holds it";
	VEC(struct totals *) pending = { 0 };

	vec_each(outer, &judge->copies) {
		if (lodging_of(judge, outer->guest, outer->host) != LODGING_ACTIVE)
			continue;
		for (size_t next = outer->guest->first_copy; next; next = judge->copies.items[next - 1].next) {
			struct totals *inner = judge->copies.items[next - 1].guest;

			if (inner != outer->host && !lodging_of(judge, inner, outer->host)) {
				set_untraced(inner);
				set_inlined(inner, reason, true);
			}
		}
	}
	vec_each(totals, &judge->totals)
		if (totals->verdict->runs_untraced)
			vec_push(&pending, totals);
	while (pending.count) {
		for (size_t next = pending.items[--pending.count]->first_copy; next;) {
			const struct copy *copy = &judge->copies.items[next - 1];

			set_inlined(copy->guest, reason, true);
			if (set_untraced(copy->guest))
				vec_push(&pending, copy->guest);
			next = copy->next;
		}
	}
	vec_clear(&pending);
}

static void judge_inlining(struct judge *judge)
{
	judge_hosted(judge, 1U << COVERAGE_EXECUTED, "inlined into code that ran");
	judge_hosted(judge, 1U << COVERAGE_UNSEEN | 1U << COVERAGE_UNWATCHABLE, "inlined into code that may have run");
	vec_each(totals, &judge->totals) {
		const struct guest *guest =
			judge->guests.items ? &judge->guests.items[totals - judge->totals.items] : NULL;

		if (guest && (guest->may_have_run || guest->run.kinds))
			set_inlined(totals, "inlined into code that may have run", false);
		if (!totals->may_be_inlined)
			continue;
		set_untraced(totals);
		set_inlined(totals, "may have been inlined without a trace", true);
	}
	judge_nested(judge);
}

/* Probes watched an inlined copy only for as long as the code that holds it. */
static void limit_time(struct totals *guest, int64_t watched_ns, int64_t host_watched_ns)
{
	struct verdict *verdict = guest->verdict;

	if (verdict->state != COVERAGE_NEVER_ENTERED)
		return;
	verdict->watched_ns = MIN(verdict->watched_ns, MAX(watched_ns, guest->instrumented.longest_ns));
	verdict->host_watched_ns = MIN(verdict->host_watched_ns, MAX(host_watched_ns, guest->instrumented.summed_ns));
}

static void judge_times(struct judge *judge)
{
	vec_each(totals, &judge->totals) {
		if (totals == totals_of(judge, leader_of(totals)))
			set_times(judge, totals);
		totals->verdict->machine_code_only =
			totals->verdict->state == COVERAGE_NEVER_ENTERED && totals->verdict->inlining_unknown;
	}
	vec_each(copy, &judge->copies)
		if (!goes_by_blocks(judge, copy))
			limit_time(copy->guest, copy->host->verdict->watched_ns, copy->host->verdict->host_watched_ns);
}

static void conclude_guest(struct totals *totals, const struct guest *guest)
{
	struct verdict *verdict = totals->verdict;

	verdict->has_copies = true;
	limit_time(totals, guest->watched_ns, guest->host_watched_ns);
	if (verdict->function->flags & SURVEYED_ONLY_INLINED) {
		verdict->address = guest->address;
		verdict->size = verdict->state == COVERAGE_NEVER_ENTERED ? guest->dead_bytes : 0;
	}
	if (!guest->run.kinds || verdict->state == COVERAGE_EXECUTED)
		return;
	verdict_add_run(verdict, &guest->run);
	set_state(verdict, COVERAGE_EXECUTED, "an inlined copy ran");
	verdict->maybe = verdict->may_run_inlined = verdict->machine_code_only = false;
	verdict->watched_ns = verdict->host_watched_ns = 0;
}

void coverage_judge_with(const struct survey *survey, const struct evidence_list *evidence,
			 const struct watch_gaps *gaps, struct coverage *ret)
{
	struct judge judge = { survey, gaps, &ret->grounds };
	const size_t count = survey->functions.count;

	*ret = (struct coverage){ survey, .next_part = xcalloc(count + 1, sizeof(*ret->next_part)) };
	list_verdicts(&judge, ret);
	observed_gather(survey, evidence, gaps, &ret->observed, &ret->grounds);
	gather_parts(&judge, ret->next_part);
	add_evidence(&judge, evidence);
	find_disused(&judge, evidence, ret->next_part);
	vec_each(verdict, &ret->verdicts) {
		judge_entries(&judge, totals_of(&judge, verdict->function->leader));
		set_times(&judge, totals_of(&judge, verdict->function->leader));
	}
	if (survey->blocks.blocks.count) {
		CLEANUP(freep) struct mark *runs = blocks_judge(ret, evidence, gaps);

		judge.guests = guests_of(ret, runs);
	}
	judge_inlining(&judge);
	judge_times(&judge);
	for (size_t i = 0; judge.guests.items && i < count; i++)
		if (judge.guests.items[i].last_block)
			conclude_guest(&judge.totals.items[i], &judge.guests.items[i]);
	line_coverage_judge_source(survey, &ret->lines);
	guests_clear(&judge.guests);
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
	free(TAKE(coverage->verdict_positions));
	observed_clear(&coverage->observed);
}
