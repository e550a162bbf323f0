#include "analysis/coverage/time/gaps.h"

#include "analysis/coverage/time/order.h"
#include "common/base/text/quantity.h"

/* Harmless blind time restarts the count only beyond a share of the armed time, and beyond a minimum for each host. */
#define TOLERATED_PERCENT 5
#define TOLERATED_FLOOR_NS (300 * NS_PER_SECOND)
/* Samples are dated by their window, which can begin or end this long before or after them. */
#define WINDOW_NS (3600 * NS_PER_SECOND)
/* A period that is still open is stored less often than samples are. */
#define STORE_LAG_NS (900 * NS_PER_SECOND)
/* Two records that were brought up to date together end within this time of each other. */
#define TOGETHER_NS (NS_PER_SECOND / 10)

/* The slowest clock that is allowed for. It covers local time that was taken for UTC. */
#define CLOCK_LAG_NS NS_PER_DAY

#define NOT_BLIND WATCH_ENDED

struct stretch {
	int64_t start_ns, end_ns;
	unsigned cause; /* of a gap; for a period, that of a hole after it */
	const struct evidence *record;
};

DEFINE_VEC(stretches, struct stretch)

/* From the first to the last moment at which a host watched one build. */
struct build_watch {
	struct stretch whole;
	int64_t succeeded_ns; /* from when on the host watched only other builds, or 0 */
};

DEFINE_VEC(build_watches, struct build_watch)

struct host {
	struct stretch whole;
	struct stretches armed; /* in order, and apart */
	struct build_watches builds;
	struct build_watches rightly_dated; /* the same without the periods that are misdated */
	const struct evidence *first, *end; /* its records */
	struct clock_return clock;
	struct stretch blind; /* ends at its own last restart of the count, if it has a record */
};

struct search {
	struct watch_gaps *gaps;
	struct map hosts, hosts_by_name; /* those that watch, by a hash */
	struct stretches tolerable;
	int64_t horizon_ns; /* later dates are in the future, and were not asked for */
};

static int compare_starts(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->end_ns, b->end_ns) ?: COMPARE(a->cause, b->cause);
}

/* Returns false if the clipped stretch is empty. */
static bool clip(struct stretch *stretch, struct time_span span)
{
	stretch->start_ns = MAX(stretch->start_ns, span.since_ns);
	stretch->end_ns = span.until_ns ? MIN(stretch->end_ns, span.until_ns) : stretch->end_ns;
	return stretch->start_ns < stretch->end_ns;
}

static void add_blind(struct watch_gaps *gaps, struct stretch gap)
{
	if (clip(&gap, gaps->asked))
		gaps->blind_ns[gap.cause] = time_add(gaps->blind_ns[gap.cause], gap.end_ns - gap.start_ns);
}

/* Whether the period is dated in the future, and the host's clock has since been set back. */
static bool is_misdated(const struct search *search, const struct host *host, int64_t time_ns)
{
	return time_ns > search->horizon_ns && host->clock.resumed_ns && time_ns - WINDOW_NS <= host->clock.ahead_ns;
}

static void restart_clear(struct count_restart *restart)
{
	free(TAKE(restart->host));
	free(TAKE(restart->path));
}

static void restart_count(struct search *search, struct host *host, int64_t time_ns, unsigned cause,
			  const struct evidence *record)
{
	const struct strings *copies = &record->copies;
	struct watch_gaps *gaps = search->gaps;

	if (is_misdated(search, host, time_ns))
		time_ns = host->clock.resumed_ns;
	if (time_ns > MAX(host->blind.end_ns, gaps->asked.since_ns))
		host->blind = (struct stretch){ time_ns, time_ns, cause, record };
	if (time_ns <= gaps->counted.since_ns)
		return;
	restart_clear(&gaps->restart);
	gaps->counted.since_ns = time_ns;
	gaps->restart = (struct count_restart){ time_ns, cause, xstrdup(record->host_name), .build = record->build };
	if (cause == WATCH_UNWATCHED_COPY && copies->count)
		gaps->restart.path = xstrdup(*vec_last(copies));
}

/* Records that were stored together end slightly apart. A gap that lasted until then covers the difference too. */
static int64_t end_of_void(const struct search *search, const struct host *host, int64_t end_ns)
{
	size_t count = vec_upper_bound(&host->armed, start_ns, MAX(search->horizon_ns, end_ns));
	const struct stretch *last = count ? &host->armed.items[count - 1] : NULL;

	return last && last->start_ns < end_ns && last->end_ns - end_ns < TOGETHER_NS ? MAX(last->end_ns, end_ns)
										      : end_ns;
}

/* Periods are taken in the order of the evidence record, not of their dates, since the clock may have stepped. */
static void add_voids(struct search *search, struct host *host, const struct evidence *record)
{
	struct watch_gaps *gaps = search->gaps;
	const struct watch_period *periods = record->periods.items;
	size_t count = record->periods.count;
	int64_t latest_ns = 0, before_ns = -1;

	/* What is dated in the future may have come before the end that was asked for. */
	while (count && gaps->asked.until_ns && periods[count - 1].start_ns >= gaps->asked.until_ns &&
	       !(is_misdated(search, host, periods[count - 1].start_ns) &&
		 host->clock.resumed_ns < gaps->asked.until_ns))
		count--;
	for (size_t i = 0; i < count; i++) {
		latest_ns = MAX(latest_ns, periods[i].end_ns);
		if (!watch_state_voids(periods[i].state))
			continue;

		unsigned cause = periods[i].state < WATCH_STATES ? periods[i].state : WATCH_FAILED;

		if (before_ns < 0)
			before_ns = date_before_run(host->first, host->end, record, search->horizon_ns);
		latest_ns = MAX(latest_ns, before_ns);
		add_blind(gaps, (struct stretch){ periods[i].start_ns, periods[i].end_ns, cause });
		restart_count(search, host,
			      i + 1 == record->periods.count ? end_of_void(search, host, latest_ns) : latest_ns, cause,
			      record);
	}
}

static void add_tolerable(struct search *search, struct stretch gap)
{
	if (!clip(&gap, (struct time_span){ .until_ns = search->gaps->counted.until_ns }))
		return;
	add_blind(search->gaps, gap);
	if (clip(&gap, search->gaps->asked))
		vec_push(&search->tolerable, gap);
}

/* What another build's watch covers is no gap. */
static void add_uncovered(struct search *search, const struct host *host, struct stretch gap)
{
	for (size_t i = vec_upper_bound(&host->armed, end_ns, gap.start_ns);
	     i < host->armed.count && host->armed.items[i].start_ns < gap.end_ns; i++) {
		add_tolerable(search,
			      (struct stretch){ gap.start_ns, host->armed.items[i].start_ns, gap.cause, gap.record });
		gap.start_ns = host->armed.items[i].end_ns;
	}
	add_tolerable(search, gap);
}

static unsigned cause_after(const struct evidence *record, const struct watch_period *period)
{
	if (watch_state_is_marker(period->state))
		return period->state;
	if (period == vec_last(&record->periods))
		return BLIND_DOWN;
	if (watch_state_is_marker(period[1].state))
		return period[1].state;
	return period[1].start_ns > period->end_ns ? BLIND_DOWN : NOT_BLIND;
}

static void widen(struct stretch *whole, struct stretch part)
{
	int64_t start_ns = whole->record ? MIN(whole->start_ns, part.start_ns) : part.start_ns;

	if (!whole->record || part.end_ns >= whole->end_ns)
		*whole = part;
	whole->start_ns = start_ns;
}

/* The records of one build follow each other. */
static void widen_build(struct build_watches *builds, struct stretch part)
{
	if (!builds->count || vec_last(builds)->whole.record->build != part.record->build)
		vec_push(builds, { 0 });
	widen(&vec_last(builds)->whole, part);
}

static void list_periods(const struct search *search, struct host *host, const struct evidence *record,
			 struct stretches *all)
{
	vec_each(period, &record->periods) {
		bool first = period == record->periods.items;
		struct stretch stretch = { MAX(period->start_ns, 0), MAX(MAX(period->start_ns, period->end_ns), 0),
					   cause_after(record, period), record };

		if (watch_state_is_marker(period->state) && !first)
			continue;
		if (period->state == WATCH_ARMED)
			vec_push(&host->armed, stretch);
		widen_build(&host->builds, stretch);
		widen(&host->whole, stretch);
		if (is_misdated(search, host, period->start_ns))
			continue;
		/* The clock stepped back, over times that will come again. */
		if (!first && period[-1].end_ns > stretch.end_ns && !is_misdated(search, host, period[-1].start_ns))
			vec_push(all, { stretch.start_ns, period[-1].end_ns, NOT_BLIND, record });
		vec_push(all, stretch);
		widen_build(&host->rightly_dated, stretch);
	}
}

static void unite(struct stretches *stretches)
{
	size_t count = 0;

	vec_sort(stretches, compare_starts);
	vec_each(stretch, stretches) {
		struct stretch *last = count ? &stretches->items[count - 1] : NULL;

		if (last && stretch->start_ns <= last->end_ns)
			last->end_ns = MAX(last->end_ns, stretch->end_ns);
		else
			stretches->items[count++] = *stretch;
	}
	stretches->count = count;
}

/* A hole is blind if a watch broke off before it, and none has begun since. `all` is sorted. */
static void add_holes(struct search *search, const struct stretches *all)
{
	const struct stretch *broken = NULL;
	int64_t covered_ns = 0;

	vec_each(stretch, all) {
		if (broken && stretch->start_ns >= broken->end_ns) {
			add_tolerable(search,
				      (struct stretch){ covered_ns, stretch->start_ns, broken->cause, broken->record });
			broken = NULL;
		}
		covered_ns = MAX(covered_ns, stretch->end_ns);
		if (stretch->cause != NOT_BLIND && (!broken || stretch->end_ns >= broken->end_ns))
			broken = stretch;
	}
}

static void find_successors(const struct host *host, struct build_watches *builds, const struct stretches *all)
{
	vec_each(build, builds) {
		size_t next = vec_upper_bound(all, start_ns, build->whole.end_ns);
		size_t armed = vec_upper_bound(&host->armed, end_ns, build->whole.end_ns);

		if (next < all->count)
			build->succeeded_ns = all->items[next].start_ns;
		if (armed < host->armed.count && host->armed.items[armed].start_ns <= build->whole.end_ns)
			build->succeeded_ns = build->whole.end_ns;
	}
}

/* Instrumentation needs no daemon: between its periods the program did not run. */
static void add_host(struct search *search, const struct evidence *first, const struct evidence *end)
{
	CLEANUP(stretches_clear) struct stretches all = { 0 };
	struct host found = { .first = first, .end = end, .clock = clock_return_of(first, end, search->horizon_ns) };
	struct host *host;

	for (const struct evidence *record = first; record < end; record++) {
		if (record->source == EVIDENCE_PROBES && evidence_is_watch(record))
			list_periods(search, &found, record, &all);
		else if (record->source == EVIDENCE_PROBES)
			add_voids(search, &(struct host){ 0 }, record);
	}
	if (!found.whole.record)
		return;
	host = xcalloc(1, sizeof(*host));
	*host = found;
	map_put(&search->hosts, hash_text(first->host_id), host);
	vec_sort(&all, compare_starts);
	unite(&host->armed);
	add_holes(search, &all);
	find_successors(host, &host->builds, &all);
	find_successors(host, &host->rightly_dated, &all);
	for (const struct evidence *record = first; record < end; record++) {
		if (record->source != EVIDENCE_PROBES || !evidence_is_watch(record))
			continue;
		map_put(&search->hosts_by_name, hash_text(record->host_name), host);
		add_voids(search, host, record);
		vec_each(period, &record->periods)
			if (period->state != WATCH_ARMED && !watch_state_is_marker(period->state) &&
			    !watch_state_voids(period->state))
				add_uncovered(
					search, host,
					(struct stretch){ period->start_ns, period->end_ns, period->state, record });
	}
}

/* The build ran without probes at some time in the stretch. That matters only while the host watched the program. */
static void add_unwatched(struct search *search, struct host *host, const struct evidence *samples, int64_t start_ns,
			  int64_t end_ns)
{
	struct stretch ran = { MAX(start_ns, samples->sampled.first_ns), end_ns, BLIND_UNWATCHED_BUILD };
	struct watch_gaps *gaps = search->gaps;

	ran.start_ns = MIN(ran.start_ns, end_ns - 1);
	if (!clip(&ran, (struct time_span){ host->whole.start_ns,
					    host->whole.cause == WATCH_OFF ? host->whole.end_ns : 0 }) ||
	    !clip(&ran, gaps->asked))
		return;
	add_blind(gaps, ran);
	restart_count(search, host, end_ns == samples->time_ns ? end_of_void(search, host, ran.end_ns) : ran.end_ns,
		      ran.cause, samples);
}

/* Samples show no unwatched run in the window in which a watch ended, or after the host's last watch was ended. */
static bool ran_after(const struct evidence *samples, const struct build_watch *watch)
{
	int64_t end_ns = watch->whole.end_ns, late_ns = samples->time_ns - end_ns;
	bool succeeded = watch->succeeded_ns && watch->succeeded_ns < samples->time_ns;

	if (watch->whole.cause == BLIND_DOWN && (late_ns > STORE_LAG_NS || (succeeded && watch->succeeded_ns > end_ns)))
		return true;
	return succeeded && (late_ns > WINDOW_NS ||
			     (watch->whole.cause != BLIND_DOWN && samples->sampled.after_ns - end_ns > NS_PER_SECOND));
}

/* NULL unless the host watches the program. An imported recording has its host's name for an id. */
static struct host *host_of(const struct search *search, const struct evidence *record)
{
	return map_get(&search->hosts, hash_text(record->host_id))
		       ?: map_get(&search->hosts_by_name, hash_text(record->host_id));
}

static void add_samples(struct search *search, const struct evidence *samples)
{
	struct host *host = host_of(search, samples);
	struct build_watch watch = { 0 };
	int64_t last_ns = samples->time_ns, first_ns = samples->sampled.first_ns;

	if (!host || last_ns <= 0)
		return;

	const struct build_watches *builds = last_ns > search->horizon_ns ? &host->builds : &host->rightly_dated;

	vec_each(build, builds) {
		if (build->whole.record->build != samples->build)
			continue;
		watch.succeeded_ns =
			build->whole.end_ns >= watch.whole.end_ns ? build->succeeded_ns : watch.succeeded_ns;
		widen(&watch.whole, build->whole);
	}
	if (!watch.whole.record || last_ns < watch.whole.start_ns) {
		add_unwatched(search, host, samples, 0, last_ns);
		return;
	}
	if (first_ns && MIN(time_add(first_ns, WINDOW_NS), samples->sampled.by_ns) < watch.whole.start_ns)
		add_unwatched(search, host, samples, 0, watch.whole.start_ns);

	if (ran_after(samples, &watch))
		add_unwatched(search, host, samples, watch.whole.end_ns, last_ns);
}

/* A moment at which the number of armed or blind hosts changes. */
struct edge {
	int64_t time_ns;
	int armed, blind;
	const struct stretch *gap; /* that ends here */
};

DEFINE_VEC(edges, struct edge)

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return COMPARE(b->time_ns, a->time_ns) ?: COMPARE((uintptr_t)a->gap, (uintptr_t)b->gap);
}

static void add_edges(struct edges *edges, struct time_span span, const struct stretch *stretch, bool blind)
{
	struct stretch part = *stretch;

	if (!clip(&part, span))
		return;
	vec_push(edges, { part.end_ns, !blind, blind, blind ? stretch : NULL });
	vec_push(edges, { part.start_ns, -!blind, -blind });
}

/* Goes back in time, to the earliest end of a gap after which the blind time is small. */
static void limit_blind_time(struct search *search)
{
	CLEANUP(edges_clear) struct edges edges = { 0 };
	double floor_ns = (double)TOLERATED_FLOOR_NS * (double)search->hosts.count, armed_ns = 0, blind_ns = 0;
	int64_t armed = 0, blind = 0;
	const struct edge *earliest = NULL;
	bool small = true;

	vec_each(gap, &search->tolerable)
		add_edges(&edges, search->gaps->counted, gap, true);
	if (!edges.count)
		return;
	map_each(slot, &search->hosts)
		vec_each(stretch, &((const struct host *)slot->value)->armed)
			add_edges(&edges, search->gaps->counted, stretch, false);
	vec_sort(&edges, compare_edges);
	vec_each(edge, &edges) {
		double step_ns = edge == edges.items ? 0 : (double)(edge[-1].time_ns - edge->time_ns);

		armed_ns += step_ns * (double)armed;
		blind_ns += step_ns * (double)blind;
		armed += edge->armed;
		blind += edge->blind;
		small = blind_ns <= MAX(floor_ns, armed_ns * TOLERATED_PERCENT / 100);
		if (edge->gap && small)
			earliest = edge;
	}
	if (!small && earliest)
		restart_count(search, host_of(search, earliest->gap->record), earliest->time_ns, earliest->gap->cause,
			      earliest->gap->record);
}

/* For how long the host has been armed since its own restart, or 0 if nothing was watched anywhere at those dates. */
static int64_t time_since_blind(const struct search *search, const struct host *host, const struct stretches *loaded)
{
	const struct time_span since = { host->blind.end_ns, search->gaps->counted.until_ns };
	int64_t armed_ns = 0;
	bool watched = false;

	vec_each(stretch, &host->armed) {
		struct stretch part = *stretch;

		if (!clip(&part, since))
			continue;

		size_t next = vec_upper_bound(loaded, end_ns, part.start_ns);

		watched |= next < loaded->count && loaded->items[next].start_ns < part.end_ns;
		armed_ns += part.end_ns - part.start_ns;
	}
	return watched ? armed_ns : 0;
}

static int64_t time_within(const struct stretches *stretches, struct time_span span)
{
	int64_t sum_ns = 0;

	for (size_t i = vec_upper_bound(stretches, end_ns, span.since_ns); i < stretches->count; i++) {
		struct stretch part = stretches->items[i];

		sum_ns += clip(&part, span) ? part.end_ns - part.start_ns : 0;
	}
	return sum_ns;
}

/*
 * A host with a slow clock dates its restart of the count too early, so that time which other hosts watched before it
 * would count. Such a host looks just like one that has not reported since. So only as much time counts as has surely
 * passed: by its own clock, or by the others' less CLOCK_LAG_NS, so that a retired host does not stop the count.
 */
static void limit_to_own_clocks(struct search *search, const struct evidence_list *evidence)
{
	CLEANUP(stretches_clear) struct stretches loaded = { 0 };
	struct watch_gaps *gaps = search->gaps;
	const struct stretch *limiting = NULL;

	vec_each(record, evidence) {
		struct host *host = record->source == EVIDENCE_INSTRUMENTATION ? host_of(search, record) : NULL;

		vec_each(period, &record->periods) {
			if (period->loaded_ns)
				vec_push(&loaded, { period->start_ns, period->end_ns });
			if (period->loaded_ns && host)
				vec_push(&host->armed, *vec_last(&loaded));
		}
	}
	unite(&loaded);
	map_each(slot, &search->hosts) {
		struct host *host = slot->value;

		if (!host->blind.record)
			continue;
		unite(&host->armed);

		const struct time_span surely_after = { time_add(host->blind.end_ns, CLOCK_LAG_NS),
							gaps->counted.until_ns };
		const int64_t limit_ns =
			MAX(time_since_blind(search, host, &loaded), time_within(&loaded, surely_after));

		if (!limiting ||
		    (COMPARE(limit_ns, gaps->counted.limit_ns) ?: compare_starts(limiting, &host->blind)) < 0) {
			limiting = &host->blind;
			gaps->counted.limit_ns = limit_ns;
		}
	}
	if (!limiting)
		return;
	gaps->counted.limited = true;
	gaps->limiting =
		(struct count_restart){ limiting->end_ns, limiting->cause, xstrdup(limiting->record->host_name) };
}

/*
 * Time that a wrong clock has dated in the future is not counted yet, and neither is the hole that leads up to it. What
 * voids there still does. Returns 0 if there is no such time.
 */
static int64_t end_of_counting(const struct evidence_list *evidence)
{
	const int64_t now_ns = clock_wall_ns();

	vec_each(record, evidence)
		vec_each(period, &record->periods)
			if (period->start_ns > now_ns + CLOCK_SKEW_NS)
				return now_ns;
	return 0;
}

struct watch_gaps watch_gaps_of(const struct evidence_list *evidence, struct time_span asked)
{
	struct watch_gaps gaps = { asked, { asked.since_ns, asked.until_ns ?: end_of_counting(evidence) } };
	struct search search = { &gaps, .horizon_ns = MAX(clock_wall_ns() + CLOCK_SKEW_NS, asked.until_ns) };
	const struct evidence *first = evidence->items;

	vec_each(record, evidence) {
		if (record == vec_last(evidence) || !streq(record[1].host_id, record->host_id)) {
			add_host(&search, first, record + 1);
			first = record + 1;
		}
	}
	vec_each(record, evidence)
		if (record->source == EVIDENCE_SAMPLES)
			add_samples(&search, record);
	limit_blind_time(&search);
	gaps.counted.by_runs = gaps.asked.by_runs = runs_are_regular(evidence, gaps.counted);
	gaps.counted.divided_until_ns = end_of_shares(evidence, gaps.counted);
	limit_to_own_clocks(&search, evidence);
	map_each(slot, &search.hosts) {
		struct host *host = slot->value;

		vec_clear(&host->armed);
		build_watches_clear(&host->builds);
		build_watches_clear(&host->rightly_dated);
		free(host);
	}
	map_clear(&search.hosts);
	map_clear(&search.hosts_by_name);
	vec_clear(&search.tolerable);
	return gaps;
}

void watch_gaps_clear(struct watch_gaps *gaps)
{
	restart_clear(&gaps->restart);
	restart_clear(&gaps->limiting);
}
