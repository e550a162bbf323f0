#include "analysis/coverage/time/observed.h"

#include <time.h>

#include "common/base/map.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"

#define MAX_LISTED 100
#define MAX_NAMED 5

static const struct {
	const char *name, *cause, *remedy;
} blind_kinds[BLIND_CAUSES] = {
	[BLIND_DOWN] = { "down", "profd was not running, or was killed before it had stored that time",
			 "Keep the daemon running." },
	[WATCH_OFF] = { "off", "it was unwatched for a while, or its share of probes was changing",
			"Leave it watched." },
	[WATCH_NO_FILE] = { "no_file", "the watched path led to no complete program",
			    "Put the file back, or unwatch that path." },
	[WATCH_READER] = { "reader", "the probes were lifted while a process read or debugged the file",
			   "`profctl watch` there names one that still does." },
	[WATCH_SUSPENDED] = { "suspended", "the watch was suspended, as its probes may have killed a process",
			      "`profctl watch` there shows why." },
	[WATCH_OVER_MEMORY] = { "memory", "the probes were over their memory budget",
				"If that recurs, raise `memory` under [watch] in profd.conf." },
	[WATCH_OVER_EXEC_RATE] = { "exec_rate", "the binary was started too often",
				   "If that recurs, raise `exec_rate` under [watch] in profd.conf." },
	[WATCH_OVER_TRAP_RATE] = { "trap_rate", "the probes were hit too often",
				   "If that recurs, raise `trap_rate` under [watch] in profd.conf." },
	[WATCH_FAILED] = { "failed", "the probes could not be set", "`profctl watch` there shows what is in the way." },
	[WATCH_UNSEEN_START] = { "unseen_start", "a process ran whose start was not seen",
				 "If it still runs, restart the program." },
	[WATCH_UNWATCHED_COPY] = { "unwatched_copy", "a copy of the build ran without probes",
				   "Run `profctl watch` on the copy's path." },
	[WATCH_FORGOTTEN] = { "forgotten", "the size cap, a full disk or `watch --rearm` removed evidence of what ran",
			      "If it was the cap, raise `max_size` in profd.conf." },
	[WATCH_UNSEEN_DEPLOY] = { "unseen_deploy", "a new build could be started before it was armed",
				  "Deploy while profd is running, by rename or by a link to a release directory." },
	[WATCH_UNPROVEN] = { "unproven",
			     "it was watched by profd 0.1.0, which kept no proof that its probes were in place",
			     "That happens once." },
	[BLIND_UNWATCHED_BUILD] = { "unwatched_build", "a build of the program ran without probes",
				    "Run `profctl watch` on it. --until reports on the time before it ran, and "
				    "--one-build on one build alone." },
};

struct observation {
	const struct watch_gaps *gaps;
	struct grounds *grounds;
	struct observed *observed;
	uint64_t copy_count;
	bool unseen_starts;	     /* in the last period of some record */
	struct map watchers, others; /* hosts, by the hash of their id */
	bool in_shares;
	bool limited; /* by the time that one host has watched */
	struct map watcher_names;
	struct map copies_named; /* by the hash of host and path */
};

#define add_caveat(seen, ...) vec_push(&(seen)->observed->caveats, xasprintf(__VA_ARGS__))

static uint64_t host_key(const struct evidence *record)
{
	return hash_text(record->host_id);
}

static void add_period(struct observation *seen, const struct watch_period *period)
{
	struct watch_period part = watch_period_clip(*period, seen->gaps->asked);
	struct observed_sums *sums = &seen->observed->sums;

	seen->observed->starts = count_add(seen->observed->starts, period->state == WATCH_ARMED ? period->starts : 0);
	if (part.start_ns == part.end_ns || watch_state_is_marker(part.state))
		return;
	seen->in_shares |= roster_is_share(period->roster);
	sums->from_ns = sums->to_ns ? MIN(sums->from_ns, part.start_ns) : part.start_ns;
	sums->to_ns = MAX(sums->to_ns, part.end_ns);
}

static void add_watch(struct observation *seen, struct evidence *record)
{
	map_put(&seen->watchers, host_key(record), record);
	map_put(&seen->watcher_names, hash_text(record->host_name), record);
	seen->grounds->watched |= record->source == EVIDENCE_PROBES;
	seen->grounds->instrumented |= record->source == EVIDENCE_INSTRUMENTATION;
	seen->unseen_starts |= record->periods.count && vec_last(&record->periods)->unseen_starts;
	vec_each(period, &record->periods)
		add_period(seen, period);
	vec_each(path, &record->copies) {
		if (map_put(&seen->copies_named, hash_word(host_key(record)) + hash_text(*path), record) ||
		    seen->copy_count++ >= MAX_LISTED)
			continue;
		vec_push(&seen->observed->copy_hosts, xstrdup(record->host_name));
		vec_push(&seen->observed->copy_paths, xstrdup(*path));
	}
}

static void add_samples(struct observation *seen, struct evidence *record)
{
	/* An imported recording has its host's name for an id. */
	if (!record->time_ns || !seen->watchers.count || map_get(&seen->watchers, host_key(record)) ||
	    map_get(&seen->watcher_names, host_key(record)))
		return;
	if (!map_put(&seen->others, host_key(record), record) && seen->others.count <= MAX_LISTED)
		vec_push(&seen->observed->unwatched, xstrdup(record->host_name));
}

/* "a, b and 4 more". The caller frees it. */
static char *list_some(const struct strings *names, uint64_t total)
{
	size_t named = MIN(names->count, MAX_NAMED);
	char *list = xstrdup("");

	for (size_t i = 0; i < named; i++)
		text_append(&list, "%s%s", i ? ", " : "", *names->items[i] ? names->items[i] : "(unnamed)");
	if (total != named)
		text_append(&list, " and %s more", format_count(total - named).text);
	return list;
}

/* Hosts report at different moments, so a limit that takes away under 5% of the time is not mentioned. */
static void explain_limit(struct observation *seen, const struct evidence_list *evidence)
{
	const struct count_restart *limiting = &seen->gaps->limiting;
	const struct time_span counted = seen->gaps->counted;
	const time_t after = limiting->time_ns / NS_PER_SECOND + 1;
	char **text = &seen->grounds->restart, since[32];

	if (!counted.limited)
		return;

	int64_t dated_ns =
		watch_time_of(evidence, NULL,
			      (struct time_span){ counted.since_ns, counted.until_ns, .by_runs = counted.by_runs })
			.calendar_ns;

	if (dated_ns - dated_ns / 20 <= counted.limit_ns)
		return;
	seen->limited = seen->grounds->lost_time = true;
	strftime(since, sizeof(since), "%FT%TZ", gmtime_r(&after, &(struct tm){ 0 }));
	text_append(
		text,
		" Host %s has watched little or nothing since it was last blind. Its clock may be up to a day slow, "
		"so only %s counts. Wait, or merge newer data from that host. If it is retired and its clock was "
		"right, add --since %s.",
		*limiting->host ? limiting->host : "(unnamed)", format_duration(counted.limit_ns).text, since);
}

static void find_grounds(struct observation *seen, const struct evidence_list *evidence)
{
	const struct count_restart *restart = &seen->gaps->restart;
	struct grounds *grounds = seen->grounds;

	grounds->time = watch_time_of(evidence, NULL, seen->gaps->counted);
	grounds->awaits_start = restart->time_ns ? restart->cause == WATCH_UNSEEN_START : seen->unseen_starts;
	if (!restart->time_ns)
		return;
	grounds->lost_time = watch_time_of(evidence, NULL, seen->gaps->asked).summed_ns > grounds->time.summed_ns;
	grounds->restart = xasprintf(
		"Time before %s does not count, because on host %s, %s", format_time(restart->time_ns).text,
		restart->host && *restart->host ? restart->host : "(unnamed)", blind_kinds[restart->cause].cause);
	if (restart->path)
		text_append(&grounds->restart, " (%s)", restart->path);
	text_append(
		&grounds->restart, ". %s",
		restart->time_ns > clock_wall_ns() + CLOCK_SKEW_NS
			? "That date is in the future, so a clock is or was wrong. Correct it, and restart profd and "
			  "the program on that host. If the host is retired, `--until now` leaves that time out."
			: blind_kinds[restart->cause].remedy);
	explain_limit(seen, evidence);
}

static void warn_of_gaps(struct observation *seen)
{
	CLEANUP(freep) char *copies = list_some(&seen->observed->copy_paths, seen->copy_count);
	CLEANUP(freep) char *hosts = list_some(&seen->observed->unwatched, seen->others.count);
	const struct grounds *grounds = seen->grounds;
	const struct watch_gaps *gaps = seen->gaps;

	if (!seen->watchers.count)
		add_caveat(seen, "It was not watched, and samples miss most functions that run: unseen does not mean "
				 "dead. `profctl watch` can show that a function is never entered.");
	else if (!grounds->time.summed_ns && !grounds->watched && !seen->observed->sums.to_ns)
		add_caveat(seen,
			   "Uncovered functions may have run, so nothing counts as never entered. If this is cold "
			   "coverage from a build that followed the recipe of `profctl export --format "
			   "coldcov-list`, import it again with --followed-recipe and --ran-for.");
	else if (!grounds->time.summed_ns && grounds->awaits_start && !seen->limited)
		add_caveat(seen, "No process was watched from its exec, so start-up went unseen and nothing counts as "
				 "never entered. A restart of the program will settle it.");
	else if (!grounds->time.summed_ns && !grounds->restart)
		add_caveat(seen, "No process had it loaded while it was watched%s, so nothing counts as never entered.",
			   gaps->asked.since_ns || gaps->asked.until_ns ? " in that period" : "");
	for (unsigned cause = 0; cause < BLIND_CAUSES; cause++)
		if (gaps->blind_ns[cause])
			add_caveat(seen, "Blind for %s%s because %s.", format_duration(gaps->blind_ns[cause]).text,
				   seen->watchers.count > 1 ? ", summed over hosts," : "", blind_kinds[cause].cause);
	if (grounds->restart)
		add_caveat(seen, "%s", grounds->restart);
	if (grounds->watched)
		add_caveat(seen, "A probe is lifted at its first hit until the next round, so a function may have run "
				 "after it was \"last seen\".");
	if (gaps->counted.by_runs && grounds->time.summed_ns)
		add_caveat(seen,
			   "It was started %s times, so a day with a run counts for all the time that it was armed.",
			   format_count(grounds->time.runs).text);
	if (seen->in_shares)
		add_caveat(seen,
			   "Its functions were watched in shares, which can miss a rare run, so they earn watched "
			   "time slowly. A higher `start_cost` under [watch] in profd.conf arms more at once.");
	if (grounds->instrumented)
		add_caveat(seen,
			   "An instrumented function that was inlined everywhere has no code of its own and is not "
			   "listed here; `profctl import` names those that are uncovered.");
	if (seen->copy_count)
		add_caveat(seen, "Copies of this build ran without probes: %s.", copies);
	if (seen->others.count)
		add_caveat(
			seen,
			"This report is about the hosts that watch it. It also ran on hosts that did not watch it: %s.",
			hosts);
}

size_t survey_count_undescribed(const struct survey *survey)
{
	size_t count = 0;

	vec_each(function, &survey->functions)
		count += !(function->flags & SURVEYED_HAS_DWARF) && function->obstacle != OBSTACLE_COLD_PART;
	return count > MAX(survey->functions.count / 20, 16) ? count : 0;
}

static void warn_of_survey(struct observation *seen, const struct survey *survey)
{
	size_t undescribed = survey_count_undescribed(survey);
	bool surveyed = false;

	vec_each(function, &survey->functions)
		surveyed |= function->obstacle != OBSTACLE_NOT_SURVEYED;
	if (!surveyed) {
		add_caveat(seen, "Its file was not at hand, so %s; --binary or --symfs can supply it.",
			   survey->functions.count ? "source lines and inlining are unknown"
						   : "its functions are unknown");
		return;
	}
	if (!survey->has_symbols)
		add_caveat(seen, "It has no symbol table: only functions that are exported, called or address-taken "
				 "get a verdict.");
	if (survey->needs_binary)
		add_caveat(seen, "Its debug file is here, but its code is not, so this report calls no source dead. "
				 "Give `profctl symbols` the binary too, stripped or not.");
	else if (!survey->has_dwarf)
		add_caveat(seen, "Without DWARF this report cannot tell what was inlined, so it speaks of machine code "
				 "and calls no source dead. Build with -g, and give `profctl "
				 "symbols` the unstripped file, or both the binary and its debug file.");
	else if (undescribed)
		add_caveat(seen, "%s functions have no DWARF, so what they could have inlined is not called dead.",
			   format_count(undescribed).text);
}

const char *blind_cause_name(unsigned cause)
{
	return blind_kinds[cause].name;
}

void observed_gather(const struct survey *survey, const struct evidence_list *evidence, const struct watch_gaps *gaps,
		     struct observed *ret, struct grounds *ret_grounds)
{
	struct observation seen = { gaps, ret_grounds, ret };

	*ret = (struct observed){ .restart = gaps->restart };
	ret->restart.host = gaps->restart.host ? xstrdup(gaps->restart.host) : NULL;
	ret->restart.path = gaps->restart.path ? xstrdup(gaps->restart.path) : NULL;
	memcpy(ret->blind_ns, gaps->blind_ns, sizeof(ret->blind_ns));
	*ret_grounds = (struct grounds){ 0 };
	vec_each(record, evidence)
		if (evidence_is_watch(record))
			add_watch(&seen, record);
	vec_each(record, evidence)
		if (record->source == EVIDENCE_SAMPLES)
			add_samples(&seen, record);
	find_grounds(&seen, evidence);
	warn_of_gaps(&seen);
	warn_of_survey(&seen, survey);

	ret->sums.time = ret_grounds->time;
	ret->sums.hosts = seen.watchers.count;
	ret->sums.unwatched_hosts = seen.others.count;
	ret->sums.samples = evidence->samples;
	ret->instrumented = ret_grounds->instrumented;
	map_clear(&seen.copies_named);
	map_clear(&seen.watcher_names);
	map_clear(&seen.watchers);
	map_clear(&seen.others);
}

void observed_clear(struct observed *observed)
{
	free(TAKE(observed->restart.host));
	free(TAKE(observed->restart.path));
	strings_clear(&observed->unwatched);
	strings_clear(&observed->copy_hosts);
	strings_clear(&observed->copy_paths);
	strings_clear(&observed->caveats);
	observed_builds_clear(&observed->builds);
}

void observed_builds_clear(struct observed_builds *builds)
{
	vec_each(build, builds) {
		free(build->path);
		free(build->build_id);
	}
	vec_clear(builds);
}

void grounds_clear(struct grounds *grounds)
{
	free(TAKE(grounds->restart));
	free(TAKE(grounds->unreadable));
}
