#include "analysis/observed.h"

#include "common/map.h"
#include "common/text.h"
#include "common/units.h"

#define MAX_LISTED 100
#define MAX_NAMED 5

/* By the state of the watch. An armed one is blind in the gaps between its periods. */
static const struct {
	const char *key, *cause;
} blind_kinds[WATCH_STATES] = {
	[WATCH_ARMED] = { "down_ns", "the daemon was down" },
	[WATCH_OFF] = { "off_ns", "it was unwatched for a while" },
	[WATCH_OVER_MEMORY] = { "memory_ns", "the probes were over their memory budget" },
	[WATCH_OVER_EXEC_RATE] = { "exec_rate_ns", "the binary was started too often" },
	[WATCH_OVER_TRAP_RATE] = { "trap_rate_ns", "the probes were hit too often" },
	[WATCH_FAILED] = { "failed_ns", "the probes could not be set" },
};

struct observation {
	struct time_span span;
	int64_t from_ns, to_ns;
	int64_t blind_ns[WATCH_STATES];
	uint64_t starts, elders, copy_count;
	bool probed, instrumented;
	struct map watchers, others; /* hosts, by the hash of their id */
	struct map watches;	     /* by that and the build */
	json_t *copies, *other_names, *caveats;
};

#define add_caveat(seen, ...) json_array_append_new((seen)->caveats, json_textf(__VA_ARGS__))

static uint64_t key_of(const char *text)
{
	return hash_bytes(text, strlen(text));
}

static uint64_t host_key(const struct evidence *record)
{
	return key_of(record->host_id);
}

static void add_period(struct observation *seen, struct watch_period period, bool blind)
{
	struct watch_period part = watch_period_clip(period, seen->span);

	if (part.start_ns == part.end_ns || part.state >= WATCH_STATES)
		return;
	seen->from_ns = seen->to_ns ? MIN(seen->from_ns, part.start_ns) : part.start_ns;
	seen->to_ns = MAX(seen->to_ns, part.end_ns);
	if (blind)
		seen->blind_ns[part.state] = time_add(seen->blind_ns[part.state], part.end_ns - part.start_ns);
}

static void add_watch(struct observation *seen, struct evidence *record)
{
	uint64_t elders = 0;

	map_put(&seen->watchers, host_key(record), record);
	map_put(&seen->watches, host_key(record) + record->build, record);
	/* A recording has its host's name for an id. */
	map_put(&seen->watches, key_of(record->host_name) + record->build, record);
	seen->probed |= record->source == EVIDENCE_PROBES;
	seen->instrumented |= record->source == EVIDENCE_INSTRUMENTATION;
	vec_each(period, &record->periods) {
		if (period->state != WATCH_OFF)
			add_period(seen, *period, period->state != WATCH_ARMED);
		if (period->state == WATCH_ARMED) {
			elders = period->elders;
			seen->starts = count_add(seen->starts, period->starts);
		}
	}
	seen->elders = count_add(seen->elders, elders);
	vec_each(path, &record->copies)
		if (seen->copy_count++ < MAX_LISTED)
			json_array_append_new(seen->copies, json_pack("{so so}", "host", json_text(record->host_name),
								      "path", json_text(*path)));
}

static int compare_starts(const void *left, const void *right)
{
	const struct watch_period *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->end_ns, b->end_ns) ?: COMPARE(a->state, b->state);
}

/* The holes between one host's periods, of whichever build. The end of a watch is none, unless another follows. */
static void add_holes(struct observation *seen, struct watch_periods *periods)
{
	struct watch_period hole = { 0 };

	vec_sort(periods, compare_starts);
	vec_each(period, periods) {
		if (period->state == WATCH_OFF) {
			hole.state = period->start_ns >= hole.start_ns ? WATCH_OFF : hole.state;
			continue;
		}
		hole.end_ns = period->start_ns;
		if (hole.start_ns)
			add_period(seen, hole, true);
		if (period->end_ns >= hole.start_ns)
			hole = (struct watch_period){ period->end_ns, .state = WATCH_ARMED };
	}
	periods->count = 0;
}

/* Instrumentation needs no daemon: between its periods the program did not run. */
static void add_all_holes(struct observation *seen, const struct evidence_list *evidence)
{
	CLEANUP(watch_periods_clear) struct watch_periods periods = { 0 };

	vec_each(record, evidence) {
		if (record->source == EVIDENCE_PROBES)
			vec_each(period, &record->periods)
				vec_push(&periods, *period);
		if (record == vec_last(evidence) || !streq(record[1].host_id, record->host_id))
			add_holes(seen, &periods);
	}
}

static void add_samples(struct observation *seen, struct evidence *record)
{
	if (!record->time_ns || !seen->watchers.count || map_get(&seen->watches, host_key(record) + record->build))
		return;
	if (!map_put(&seen->others, host_key(record), record) && seen->others.count <= MAX_LISTED)
		json_array_append_new(seen->other_names, json_text(record->host_name));
}

/* "a, b and 4 more", from strings or, with a key, from that field of objects. The caller frees it. */
static char *list_some(const json_t *objects, const char *key, uint64_t total)
{
	size_t named = MIN(json_array_size(objects), MAX_NAMED);
	char *list = xstrdup("");

	for (size_t i = 0; i < named; i++) {
		const json_t *item = json_array_get(objects, i);
		const char *name = key ? json_get_text(item, key) : json_string_value(item);

		text_append(&list, "%s%s", i ? ", " : "", *name ? name : "(unnamed)");
	}
	if (total != named)
		text_append(&list, " and %s more", format_count(total - named).text);
	return list;
}

static void warn_of_gaps(struct observation *seen, struct watch_time time)
{
	CLEANUP(freep) char *copies = list_some(seen->copies, "path", seen->copy_count);
	CLEANUP(freep) char *hosts = list_some(seen->other_names, NULL, seen->others.count);

	if (!seen->watchers.count)
		add_caveat(seen, "It was not watched, and samples miss most functions that run: unseen does not mean "
				 "dead. `profctl watch` can show that a function is never entered.");
	else if (!time.summed_ns && !seen->probed && !seen->starts)
		add_caveat(seen,
			   "Uncovered functions may have run, so nothing counts as never entered. If this is cold "
			   "coverage from a build that followed the recipe of `profctl export --format "
			   "coldcov-list`, import it again with --followed-recipe and --ran-for.");
	else if (!time.summed_ns)
		add_caveat(seen, "No process had it loaded while it was watched%s, so nothing counts as never entered.",
			   seen->span.since_ns || seen->span.until_ns ? " in that period" : "");
	else if (!seen->starts)
		add_caveat(seen, "No process was watched from its exec, so start-up went unseen and nothing counts as "
				 "never entered. A restart of the program will settle it.");
	else if (seen->elders)
		add_caveat(
			seen,
			"Processes that are older than the watch were still running (%s). What only they ran before "
			"it, such as a server's start-up and main loop, may be listed as never entered: restart them.",
			format_count(seen->elders).text);
	for (enum watch_state state = 0; state < WATCH_STATES; state++)
		if (seen->blind_ns[state])
			add_caveat(seen,
				   "Blind for %s%s because %s: what ran only then may be listed as never entered.",
				   format_duration(seen->blind_ns[state]).text,
				   seen->watchers.count > 1 ? ", summed over hosts," : "", blind_kinds[state].cause);
	if (seen->probed)
		add_caveat(
			seen,
			"A probe is lifted at its first hit, so a function may have run after it was \"last seen\".");
	if (seen->instrumented)
		add_caveat(seen,
			   "An instrumented function that was inlined everywhere has no code of its own and is not "
			   "listed here; `profctl import` names those that are uncovered.");
	if (seen->copy_count)
		add_caveat(seen, "Copies of this build ran without probes, so only samples show what ran in them: %s.",
			   copies);
	if (seen->others.count)
		add_caveat(seen, "It also ran on hosts that did not watch it, so only samples show what ran there: %s.",
			   hosts);
}

static void warn_of_survey(struct observation *seen, const struct survey *survey)
{
	size_t described = 0, surveyed = 0;

	vec_each(function, &survey->functions) {
		described += function->flags & SURVEYED_HAS_DWARF || function->obstacle == OBSTACLE_COLD_PART;
		surveyed += function->obstacle != OBSTACLE_NOT_SURVEYED;
	}
	if (!surveyed) {
		add_caveat(seen, "Its file was not at hand, so %s; --binary or --symfs can supply it.",
			   survey->functions.count ? "source lines and inlining are unknown"
						   : "its functions are unknown");
		return;
	}
	if (!survey->has_symbols)
		add_caveat(seen, "It has no symbol table: only functions that are exported, called or address-taken "
				 "get a verdict.");
	/* Every program has a few start-up functions without DWARF. */
	if (!survey->has_dwarf)
		add_caveat(seen,
			   "Without DWARF this report cannot tell what was inlined: a function that was never entered "
			   "may still have run inside another. Build with -g and without -gsplit-dwarf, or install its "
			   "debug file.");
	else if (surveyed - MIN(described, surveyed) > MAX(surveyed / 20, 16))
		add_caveat(seen, "%s functions have no DWARF, so this report cannot tell what was inlined into them.",
			   format_count(surveyed - described).text);
}

static void put_times(json_t *observed, const struct observation *seen, struct watch_time time)
{
	json_t *blind = json_object();
	int64_t blind_ns = 0;

	for (enum watch_state state = 0; state < WATCH_STATES; state++) {
		if (blind_kinds[state].key)
			json_put(blind, blind_kinds[state].key, json_integer(seen->blind_ns[state]));
		blind_ns = time_add(blind_ns, seen->blind_ns[state]);
	}
	json_put(observed, "from_ns", seen->to_ns ? json_integer(seen->from_ns) : json_null());
	json_put(observed, "to_ns", seen->to_ns ? json_integer(seen->to_ns) : json_null());
	json_put(observed, "watched_ns", json_integer(time.calendar_ns));
	json_put(observed, "host_watched_ns", json_integer(time.summed_ns));
	json_put(observed, "blind_ns", json_integer(blind_ns));
	json_put(observed, "blind", blind);
}

json_t *observed_describe(const struct survey *survey, const struct evidence_list *evidence, struct time_span span,
			  struct watch_time time)
{
	struct observation seen = {
		.span = span, .copies = json_array(), .other_names = json_array(), .caveats = json_array()
	};
	json_t *observed = json_object();

	vec_each(record, evidence)
		if (record->source != EVIDENCE_SAMPLES)
			add_watch(&seen, record);
	vec_each(record, evidence)
		if (record->source == EVIDENCE_SAMPLES)
			add_samples(&seen, record);
	add_all_holes(&seen, evidence);
	warn_of_gaps(&seen, time);
	warn_of_survey(&seen, survey);

	put_times(observed, &seen, time);
	json_put(observed, "starts", json_count(seen.starts));
	json_put(observed, "hosts", json_count(seen.watchers.count));
	json_put(observed, "unwatched_hosts", json_count(seen.others.count));
	json_put(observed, "unwatched", seen.other_names);
	json_put(observed, "samples", json_count(evidence->samples));
	json_put(observed, "instrumented", json_boolean(seen.instrumented));
	json_put(observed, "has_symbols", json_boolean(survey->has_symbols));
	json_put(observed, "has_dwarf", json_boolean(survey->has_dwarf));
	json_put(observed, "copies", seen.copies);
	json_put(observed, "caveats", seen.caveats);
	map_clear(&seen.watches);
	map_clear(&seen.watchers);
	map_clear(&seen.others);
	return observed;
}
