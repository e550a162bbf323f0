#include "store/schema/evidence_format_1.h"

#include "store/evidence/rosters.h"

#define MAX_MS ((uint64_t)(INT64_MAX / NS_PER_MS))

struct arming_time {
	int64_t ns;
};

DEFINE_VEC(arming_times, struct arming_time)

/* In ULEB128, the milliseconds from the time before. */
static bool decode_times(struct cursor bytes, struct arming_times *times)
{
	for (uint64_t ms = 0; bytes.left;) {
		uint64_t step = cursor_uleb(&bytes);

		if (bytes.bad || step > MAX_MS - ms)
			return false;
		ms += step;
		vec_push(times, { (int64_t)ms * NS_PER_MS });
	}
	return true;
}

/*
 * Stores the roster as it was after so many of the arming times. Each of its marks is, in ULEB128, the distance from
 * the address before, its kind, and the zigzag-coded step in its position among those times. Returns 0 if it is
 * damaged.
 */
static int64_t convert_roster(struct store *store, const struct format_1_record *old, size_t armings)
{
	enum site_kind kind = old->source == EVIDENCE_PROBES ? SITE_OLD_ENTRY : SITE_COUNTER;
	CLEANUP(sites_clear) struct sites sites = { 0 };
	CLEANUP(bytes_clear) struct bytes states = { 0 };
	struct cursor bytes = old->roster;

	for (uint64_t vaddr = 0, position = 0; bytes.left;) {
		uint64_t step = cursor_uleb(&bytes), state = cursor_uleb(&bytes), zigzag = cursor_uleb(&bytes);

		position += zigzag >> 1 ^ -(zigzag & 1);
		if (bytes.bad || (!step && sites.count) || __builtin_add_overflow(vaddr, step, &vaddr) ||
		    (state != FORMAT_1_ARMED && state != FORMAT_1_REFUSED))
			return 0;
		vec_push(&sites, { vaddr, vaddr, kind });
		vec_push(&states, state == FORMAT_1_REFUSED || position < armings ? (uint8_t)state : 0);
	}

	CLEANUP(roster_clear) struct roster roster = roster_over(&sites);
	for (size_t i = 0; i < states.count; i++)
		if (states.items[i])
			bitmap_set(states.items[i] == FORMAT_1_ARMED ? &roster.armed : &roster.refused, i);
	return store_add_roster(store, &roster);
}

static int64_t roster_at(struct store *store, const struct format_1_record *old, const struct arming_times *times,
			 int64_t start_ns, struct map *rosters)
{
	const size_t armings = vec_upper_bound(times, ns, start_ns);
	uint64_t key = hash_word(old->roster_key) + armings * EVIDENCE_SOURCES + old->source;
	int64_t id = (intptr_t)map_get(rosters, key);

	if (!id && (id = convert_roster(store, old, armings)))
		map_put(rosters, key, (void *)(intptr_t)id); /* NOLINT(performance-no-int-to-ptr) */
	return id;
}

int64_t format_1_run(const struct format_1_record *old)
{
	return old->source == EVIDENCE_PROBES ? MAX(old->time_ns, 1) : 0;
}

/*
 * Keeps the time that today's rules accept. A period's start is its position, so the histories of a host that was
 * restored from a backup unite too.
 */
static void convert_watch(const struct format_1_record *old, struct stored_record *record)
{
	int64_t latest_ns = 0;
	bool started = false;

	vec_each(stored, &old->periods) {
		struct watch_period period = *stored;

		latest_ns = MAX(latest_ns, period.end_ns);
		started |= period.state == WATCH_ARMED && period.starts;
		if (period.state == WATCH_ARMED && period.unseen_starts)
			period.state = WATCH_UNSEEN_START;
		if (period.state != WATCH_ARMED || !started)
			period.loaded_ns = 0;
		if (watch_state_voids(period.state))
			period.end_ns = latest_ns;
		vec_push(&record->periods, { period.start_ns, .period = period });
	}
	record->version = MAX(latest_ns, format_1_run(old));
	if (old->has_copies)
		vec_push(&record->periods,
			 { INT64_MAX, .period = { record->version, record->version, WATCH_UNWATCHED_COPY } });
}

static void convert_statement(const struct format_1_record *old, struct stored_record *record)
{
	record->version = MAX(old->version, 1);
	vec_each(period, &old->periods)
		vec_push(&record->periods, { (int64_t)record->periods.count, record->version, .period = *period });
	if (!old->periods.count)
		vec_push(&record->periods,
			 { 0, record->version, .period = { old->time_ns, old->time_ns, WATCH_ARMED } });
}

bool format_1_convert(struct store *store, const struct format_1_record *old, struct map *rosters,
		      struct stored_record *ret)
{
	CLEANUP(arming_times_clear) struct arming_times times = { 0 };

	ret->time_ns = old->time_ns;
	if (old->source == EVIDENCE_SAMPLES)
		ret->version = MAX(old->time_ns, 1);
	else if (old->source == EVIDENCE_PROBES)
		convert_watch(old, ret);
	else
		convert_statement(old, ret);
	if (!decode_times(old->arming_times, &times))
		return false;
	vec_each(stored, &ret->periods)
		if (stored->period.state == WATCH_ARMED &&
		    !(stored->roster_id = roster_at(store, old, &times, stored->period.start_ns, rosters)))
			return false;
	return true;
}
